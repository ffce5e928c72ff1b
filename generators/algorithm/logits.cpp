#include "generators/algorithm/logits.h"

#include "halation/halation.h"

namespace halation::algorithm {
using namespace Halide;

Expr scales_first(const AttentionInputs &in, const Spec &spec) {
    Expr needed = Internal::make_bool(spec.variant && spec.variant->logit);
    if (spec.softcap)
        needed = needed || in.softcap > 0 || in.scale < internal::kLeastUsualScale ||
                 in.scale > internal::kMostUsualScale;
    if (spec.has_alibi()) needed = needed || in.has_alibi != 0;
    if (spec.biases) needed = needed || in.mask_type != 0;
    return needed;
}

namespace {

// cap * tanh(s / cap). Hardware tanh has 11 bits, which a cap of 50 would turn into 2% of a weight.
Expr capped(const Expr &s, const Expr &cap, const Tiling &tiling) {
    const Expr x = s / cap, square = x * x, falling = tiling.exp2(abs(x) * (-2 * kLog2E));
    // It starts from s, since a huge cap leaves nothing of x.
    const Expr near_zero = s + s * square * (-1.F / 3 + square * (2.F / 15 - square * (17.F / 315)));
    const Expr far = cap * ((1 - falling) / (1 + falling));
    Expr careful = select(abs(x) < 0.25F, near_zero, x < 0, -far, far);
    if (tiling.largest_short_cap == 0) return careful;
    return guarded(cap <= tiling.largest_short_cap, cap - 2 * cap / (1 + tiling.exp2(s * (2 * kLog2E / cap))),
                   careful);
}

// The score times `scale`, and then capped if `cap` is not 0. Most logits are well under their cap, where a
// minimax polynomial is as good as the short form and needs no exponential.
Expr scaled_and_capped(const Expr &score, const Expr &scale, const Expr &cap, const Tiling &tiling) {
    Expr any = guarded(cap > 0, capped(score * scale, cap, tiling), score * scale);
    if (tiling.largest_short_cap == 0) return any;
    const Expr ratio = select(cap > 0, scale / cap, 0.F), unit = ratio * ratio, square = score * score;
    const Expr reach = select(1e-10F < unit && unit < 1e6F, min(0.6F * cap, 24) / abs(scale), 0.F);
    const Expr series = 
        scale + square * (scale * unit * -0.33319072F +
                          square * (scale * unit * unit * 0.13086396F + square * (scale * unit * unit * unit * -0.04138724F)));
    return select(abs(score) < reach, score * series, any);
}

Expr mask_bias(const AttentionInputs &in) {
    const std::vector<Expr> at{in.keys.loaded, in.token(i), in.head(i), in.request};
    const auto is = [&](halation_dtype type) { return in.mask_type == int{type}; };
    // A guard around a float is tested once for a tile, and one around an integer for each element.
    const Expr half = guarded(is(HALATION_BF16) || is(HALATION_F16),
                              reinterpret<float>(cast<uint32_t>(in.half_mask(at)) << 16));
    return guarded(
        is(HALATION_BOOL), select(in.bool_mask(at) != 0, 0.F, kHidden),
        guarded(is(HALATION_F32), in.f32_mask(at), float_at_top(reinterpret<uint32_t>(half), in.mask_type)));
}

// A condition `key >= x` of the row alone narrows its window, which is tested once for a block and not for
// each key. Returns the rest of the condition.
Expr absorb_first_key(const Expr &visible, const Expr &key, Expr &first) {
    using namespace Internal;
    if (const auto *both = visible.as<And>()) {
        const Expr one = absorb_first_key(both->a, key, first), other = absorb_first_key(both->b, key, first);
        return is_const_one(one) ? other : is_const_one(other) ? one : one && other;
    }
    Expr bound;
    if (const auto *at_least = visible.as<GE>(); at_least != nullptr && at_least->a.same_as(key))
        bound = at_least->b;
    if (const auto *at_most = visible.as<LE>(); at_most != nullptr && at_most->b.same_as(key))
        bound = at_most->a;
    if (!bound.defined() || expr_uses_var(bound, j.name())) return visible;
    constexpr int kPastEveryKey = 1 << 30;
    first = max(first, min(bound, kPastEveryKey));
    return const_true();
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
    const Site site{in.request, in.head(i), in.token(i), in.position(i), in.keys.key, in.variant_tensors};
    const Variant variant = spec.variant ? *spec.variant : Variant{};

    // With every option off, one test skips them all.
    const Expr any_is_on = scales_first(in, spec);
    const auto only_if = [&](const Expr &is_on, const Expr &value) {
        return tiling.expects_options ? value : guarded(is_on, value, s);
    };
    if (spec.softcap || spec.has_alibi() || variant.logit) {
        const Expr scale = tiling.expects_options ? select(any_is_on, in.scale, 1.F) : in.scale;
        step("scaled", only_if(any_is_on, spec.softcap ? scaled_and_capped(s, scale, in.softcap, tiling) : s * scale));
        if (spec.softcap && tiling.largest_short_cap > 0) mostly_small = steps.back();
    }
    if (spec.has_alibi()) {
        slope(i) = in.alibi_slopes.of(in.head(i), in.has_alibi != 0);
        step("sloped", only_if(any_is_on, only_if(in.has_alibi != 0, s - slope(i) * abs(f32(in.position(i) - in.keys.key)))));
    }
    if (spec.biases) {
        const Expr bias = mask_bias(in);
        step("masked", guarded(any_is_on, guarded(in.mask_type != 0, select(bias <= -1e30F, kHidden, s + bias), s), s));
    }
    const auto built_in = static_cast<ptrdiff_t>(steps.size());
    if (variant.logit) step("varied", select(is_hidden(s), kHidden, f32(variant.logit(s, site))));
    Expr first = in.position(i) - in.window_left;
    if (variant.visible)
        if (const Expr rest = absorb_first_key(variant.visible(site), site.key, first);
            !Internal::is_const_one(rest))
            step("chosen", select(rest, s, kHidden));
    of_variant.assign(steps.begin() + built_in, steps.end());
    if (variant.visible) of_variant.push_back(first_visible);

    first_visible(i) = first;
    last_visible(i) = min(in.position(i) + in.window_right, in.key_end - 1);
    step("logit", select(first_visible(i) <= in.keys.key && in.keys.key <= last_visible(i), s, kHidden));
}

}  // namespace halation::algorithm
