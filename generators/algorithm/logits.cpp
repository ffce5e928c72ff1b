#include "generators/algorithm/logits.h"

#include "generators/algorithm/soft_cap.h"
#include "halation/halation.h"

namespace halation::algorithm {
using namespace Halide;

Expr scales_first(const AttentionInputs &in, const Spec &spec) {
    Expr needed = Internal::make_bool(spec.variant && spec.variant->logit);
    if (spec.softcap)
        needed = needed || in.softcap > 0 || in.scale < internal::kLeastUsualScale ||
                 in.scale > internal::kMostUsualScale;
    if (spec.biases) needed = needed || in.has_alibi != 0 || in.mask_type != 0;
    return needed;
}

namespace {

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
    return select(scales_first(in, spec), kLog2E, in.base2_scale);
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
    if (spec.softcap || spec.biases || variant.logit) {
        const Expr scale = tiling.expects_options ? select(any_is_on, in.scale, 1.F) : in.scale;
        const SoftCap capped(s, scale, in.softcap, tiling, !spec.has_alibi() && !variant.logit);
        if (spec.softcap) constants = capped.constants;
        unit = capped.unit;
        step("scaled", only_if(any_is_on, spec.softcap ? capped.logit : s * scale));
    }
    if (spec.has_alibi()) {
        const Expr given = in.alibi_slopes.of(in.head(i), in.has_alibi != 0);
        // Without masks, ALiBi lets the scale wait in the gain, and its slope is then in the scores' own
        // unit.
        slope(i) = spec.biases ? given : given * select(any_is_on, 1.F, 1 / in.scale);
        const Expr sloped = only_if(in.has_alibi != 0, s - slope(i) * abs(f32(in.position(i) - in.keys.key)));
        step("sloped", spec.biases ? only_if(any_is_on, sloped) : sloped);
    }
    if (spec.biases) {
        const Expr bias = mask_bias(in);
        step("masked",
             guarded(any_is_on, guarded(in.mask_type != 0, select(bias <= -1e30F, kHidden, s + bias), s), s));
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
