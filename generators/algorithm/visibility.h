// Which keys a row sees: causality, the windows and a variant's condition.
#pragma once
#include "generators/algorithm/inputs.h"
#include "generators/algorithm/key_bounds.h"

namespace halation::algorithm {

// Row i against key j of block b.
Site site_of(const AttentionInputs &in);

// By causality and the window alone, so it never falls from one row to the next.
Expr last_in_window(const AttentionInputs &in, const Expr &row);

// Of row i. Both bounds are defined, and the rest is about key j of block b.
KeyBounds visible_keys(const AttentionInputs &in, const Spec &spec);

}  // namespace halation::algorithm
