// Which keys a row sees: causality, the windows, its range and a variant's condition.
#pragma once
#include "generators/algorithm/inputs.h"
#include "generators/algorithm/key_bounds.h"

namespace halation::algorithm {

// Row i against key j of block b.
Site site_of(const AttentionInputs &in);

// Of row i. Both bounds are defined, and the rest is about `key`.
KeyBounds visible_keys(const AttentionInputs &in, const Spec &spec, const Expr &key);

internal::Hiding hiding_of_variant(const Spec &spec);

}  // namespace halation::algorithm
