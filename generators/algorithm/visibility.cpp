#include "generators/algorithm/visibility.h"

namespace halation::algorithm {

Site site_of(const AttentionInputs &in) {
    return {in.request, in.head(i), in.token(i), in.position(i), in.keys.key, in.variant_tensors};
}

Expr last_in_window(const AttentionInputs &in, const Expr &row) {
    return min(in.position(row) + in.window_right, in.key_end - 1);
}

KeyBounds visible_keys(const AttentionInputs &in, const Spec &spec) {
    KeyBounds seen{in.position(i) - in.window_left, last_in_window(in, i), {}};
    if (!spec.hides_by_variant()) return seen;

    const Halide::Var key("any_key");
    Site site = site_of(in);
    site.key = key;
    const KeyBounds own = solve_for_key(spec.variant->visible(site), key);
    if (own.first.defined()) seen.first = max(seen.first, own.first);
    if (own.last.defined()) seen.last = min(seen.last, own.last);
    if (own.rest.defined()) seen.rest = Halide::Internal::substitute(key.name(), in.keys.key, own.rest);
    return seen;
}

}  // namespace halation::algorithm
