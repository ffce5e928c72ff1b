#include "generators/algorithm/visibility.h"

namespace halation::algorithm {

Site site_of(const AttentionInputs &in) {
    return {in.request, in.head(i), in.token(i), in.position(i), in.keys.key, in.variant_tensors};
}

KeyBounds visible_keys(const AttentionInputs &in, const Spec &spec, const Expr &key) {
    KeyBounds seen{
        in.position(i) - in.window_left, min(in.position(i) + in.window_right, in.key_end - 1), {}};
    if (spec.has(internal::kKeyRanges)) {
        const auto limit = [&](const Expr &word, int otherwise) {
            const Expr given = in.key_ranges(word, in.token_number(in.token(i)));
            return clamp(guarded(in.range_words != 0, given, otherwise), 0, internal::kMaxLength);
        };
        seen.first = max(seen.first, limit(0, 0));
        seen.last = min(seen.last, limit(in.range_words, internal::kMaxLength) - 1);
    }
    if (!spec.hides_by_variant()) return seen;

    const Halide::Var any_key("any_key");
    Site site = site_of(in);
    site.key = any_key;
    const KeyBounds own = solve_for_key(spec.variant->visible(site), any_key);
    if (own.first.defined()) seen.first = max(seen.first, own.first);
    if (own.last.defined()) seen.last = min(seen.last, own.last);
    if (own.rest.defined()) seen.rest = taken_at(own.rest, any_key, key);
    return seen;
}

internal::Hiding hiding_of_variant(const Spec &spec) {
    if (!spec.hides_by_variant()) return {};
    Spec unlisted = spec;
    unlisted.abilities = 0;
    const AttentionInputs in(unlisted, {1, 1});
    return {visible_keys(in, spec, j).rest.defined(),
            Halide::Internal::expr_uses_var(spec.variant->visible(site_of(in)), in.kv_head.name())};
}

}  // namespace halation::algorithm
