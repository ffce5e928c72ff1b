#include "generators/algorithm/logits.h"

#include "generators/algorithm/soft_cap.h"
#include "generators/algorithm/visibility.h"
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
    if (variant.logit) step("varied", select(is_hidden(s), kHidden, f32(variant.logit(s, site_of(in)))));
    const KeyBounds seen = visible_keys(in, spec);
    if (seen.rest.defined()) step("chosen", select(seen.rest, s, kHidden));
    of_variant.assign(steps.begin() + built_in, steps.end());
    if (variant.visible) of_variant.insert(of_variant.end(), {first_visible, last_visible});

    first_visible(i) = seen.first;
    last_visible(i) = seen.last;
    step("logit", select(first_visible(i) <= in.keys.key && in.keys.key <= last_visible(i), s, kHidden));
}

}  // namespace halation::algorithm
