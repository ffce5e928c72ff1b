// What a mask adds to a logit.
#pragma once
#include "generators/algorithm/inputs.h"

namespace halation::algorithm {

// Of row i and one of the item's keys.
std::vector<Expr> place_in_mask(const AttentionInputs &in, const Expr &key);
// The bias that an element stands for: a byte, the bits of a 16-bit float, or an f32.
Expr bias_of_element(const AttentionInputs &in, const Expr &element);
// Reads the element too, as whichever type the call's mask has. The key may be past the item's last.
Expr mask_bias(const AttentionInputs &in, const Spec &spec, const Expr &key);

// A tile's rows that may differ in what the mask and a variant's condition show them. Of rows that must be
// alike, one stands for all. `mask` is whichever of the call's views of it the pipeline reads.
class DistinctRows {
public:
    DistinctRows(const AttentionInputs &in, const Spec &spec, const ImageParam &mask);

    Expr number_of(const Expr &row) const;
    // It may be past the tile's last.
    Expr row_for(const Expr &number) const { return number * select(by_head_, 1, in_.group); }

private:
    const AttentionInputs &in_;
    Expr by_head_, by_token_;
};

// Whether row i sees key j of block b, from the bits that a screen packed. It defines `words`, which has 32
// keys' bits at (j / 32, i, b), as those of a float.
Expr packed_mask_shows(Func &words, const AttentionInputs &in, const Spec &spec, const Tiling &tiling);

// True from -1e30 down.
Expr hides(const Expr &bias);

}  // namespace halation::algorithm
