#include "generators/algorithm/logits.h"

namespace halation::algorithm {
using namespace Halide;

Expr scales_first(const AttentionInputs &in, const Spec &spec) {
    Expr needed = Internal::make_bool(spec.variant && spec.variant->logit);
    // The gain must be positive and of ordinary size, or hidden keys would regain their weight.
    if (spec.softcap) needed = needed || in.softcap > 0 || in.scale < 1e-20F || in.scale > 1e20F;
    if (spec.biases) needed = needed || in.has_alibi != 0 || in.mask_kind != 0;
    return needed;
}

namespace {

// Hardware tanh has 11 bits, which a cap of 50 would turn into 2% of a weight.
Expr tanh_from_exp2(const Expr &x, const Tiling &tiling) {
    const Expr square = x * x, falling = tiling.exp2(abs(x) * (-2 * kLog2E));
    const Expr near_zero = x + x * square * (-1.F / 3 + square * (2.F / 15 - square * (17.F / 315)));
    const Expr far = (1 - falling) / (1 + falling);
    return select(abs(x) < 0.25F, near_zero, x < 0, -far, far);
}

Expr capped(const Expr &s, const Expr &cap, const Tiling &tiling) {
    Expr careful = cap * tanh_from_exp2(s / cap, tiling);
    if (tiling.largest_short_cap == 0) return careful;
    return guarded(cap <= tiling.largest_short_cap, cap - 2 * cap / (1 + tiling.exp2(s * (2 * kLog2E / cap))),
                   careful);
}

Expr mask_bias(const AttentionInputs &in) {
    const std::vector<Expr> at{in.held_key(), in.token(i), in.head(i), in.request};
    return guarded(in.mask_kind == 1, select(in.bool_mask(at) != 0, 0.F, kHidden),
                   guarded(in.mask_kind == 2, in.f32_mask(at), f32(in.query_type_mask(at))));
}

}  // namespace

Expr logit_gain(const AttentionInputs &in, const Spec &spec) {
    return select(scales_first(in, spec), 1.F, in.scale) * kLog2E;
}

Logits::Logits(const Expr &score, const AttentionInputs &in, const Spec &spec, const Tiling &tiling) {
    Expr s = score;
    const auto step = [&](const std::string &name, const Expr &value) {
        steps.emplace_back(name);
        steps.back()(j, i, b) = value;
        s = steps.back()(j, i, b);
    };
    const Site site{in.request, in.head(i), in.token(i), in.position(i), in.key(), in.variant_tensors};
    const Variant variant = spec.variant ? *spec.variant : Variant{};

    if (spec.softcap || spec.biases || variant.logit)
        step("scaled", guarded(scales_first(in, spec), s * in.scale, s));
    if (spec.softcap) step("capped", guarded(in.softcap > 0, capped(s, in.softcap, tiling), s));
    if (spec.biases) {
        const Expr distance = f32(max(in.position(i) - in.key(), in.key() - in.position(i)));
        step("sloped", guarded(in.has_alibi != 0, s - in.alibi_slopes(in.head(i)) * distance, s));
        const Expr bias = mask_bias(in);
        step("masked", guarded(in.mask_kind != 0, select(bias <= -1e30F, kHidden, s + bias), s));
    }
    if (variant.logit) step("varied", select(s <= kHidden, kHidden, f32(variant.logit(s, site))));
    if (variant.visible) step("chosen", select(variant.visible(site), s, kHidden));

    first_visible(i) = in.position(i) - in.window_left;
    last_visible(i) = min(in.position(i) + in.window_right, in.key_end - 1);
    step("logit", select(first_visible(i) <= in.key() && in.key() <= last_visible(i), s, kHidden));
}

}  // namespace halation::algorithm
