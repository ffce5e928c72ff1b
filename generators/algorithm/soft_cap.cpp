#include "generators/algorithm/soft_cap.h"

namespace halation::algorithm {
using namespace Halide;

namespace {

// A usual scale can be divided by this without overflow.
constexpr float kLeastUsualCap = 1e-3F;

// x is s / cap.
Expr carefully_capped(const Expr &s, const Expr &x, const Expr &cap, const Tiling &tiling) {
    const Expr square = x * x, falling = tiling.exp2(abs(x) * (-2 * kLog2E));
    // It starts from s, since a huge cap leaves nothing of x.
    const Expr near_zero = s + s * square * (-1.F / 3 + square * (2.F / 15 - square * (17.F / 315)));
    const Expr far = cap * ((1 - falling) / (1 + falling));
    return select(abs(x) < 0.25F, near_zero, x < 0, -far, far);
}

}  // namespace

SoftCap::SoftCap(const Expr &score, const Expr &scale, const Expr &cap, const Tiling &tiling,
                 bool may_have_unit) {
    const Expr s = score * scale;
    logit = guarded(cap > 0, carefully_capped(s, s / cap, cap, tiling), s);
    if (tiling.largest_short_cap == 0) return;
    if (tiling.tanh) {
        const Expr is_usual = kLeastUsualCap < cap && cap <= tiling.largest_short_cap &&
                              abs(scale) <= internal::kMostUsualScale;
        const Expr fraction = tiling.tanh(score * (scale / cap));
        if (may_have_unit) unit = select(is_usual, cap, 1.F);
        logit = guarded(is_usual, may_have_unit ? fraction : fraction * cap, logit);
        return;
    }
    const auto constant = [&](const std::string &name, const Expr &value) {
        constants.emplace_back(name)() = value;
        return Expr(constants.back()());
    };
    const Expr inverse = constant("inverse_cap", select(cap > 0, 1 / cap, 0.F));
    const Expr by_one_exponential = cap - 2 * cap / (1 + tiling.exp2(s * (2 * kLog2E * inverse)));
    const Expr any = guarded(cap > 0,
                             guarded(cap <= tiling.largest_short_cap, by_one_exponential,
                                     carefully_capped(s, s * inverse, cap, tiling)),
                             s);

    // Most logits are well under their cap. Up to 0.6 of it, tanh(x) / x is within 4e-6 of this minimax cubic
    // in x^2, which leaves a logit of up to 24 off by less than 1e-4.
    const Expr ratio = (scale * inverse) * (scale * inverse), square = score * score;
    const Expr reach = constant(
        "cubic_reach", select(1e-10F < ratio && ratio < 1e6F, min(0.6F * cap, 24) / abs(scale), 0.F));
    const Expr linear = constant("cubic_1", scale * ratio * -0.33319072F),
               quadratic = constant("cubic_2", scale * ratio * ratio * 0.13086396F),
               cubic = constant("cubic_3", scale * ratio * ratio * ratio * -0.04138724F);
    logit = select(abs(score) < reach,
                   score * (scale + square * (linear + square * (quadratic + square * cubic))), any);
}

}  // namespace halation::algorithm
