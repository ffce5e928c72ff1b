// Appends in a format that is chosen at run time. Two pipelines run in turn for each side of a token's head,
// since codes depend on their scales as those were rounded. To both, the side is K.
#pragma once
#include "generators/algorithm/append.h"

namespace halation::algorithm {

// Writes the row's own scale if compute_scales is set, and any block scales.
struct FitScales : AppendInputs {
    RDom rd;
    RDom over;          // the bytes of a block's scale, and the blocks
    Func size{"size"};  // (d): a channel's magnitude, as bits, so that a NaN is the largest
    Func reach{"reach"}, scale{"row_scale"};  // ()
    Func block_reach{"block_reach"};          // (b)
    Func block_scales{"new_k_block_scale"};
    std::vector<Scatter> outputs;

    explicit FitScales(const Spec &spec);
};

// Writes the row's bytes.
struct WriteCodes : AppendInputs {
    RDom over;                  // a step's bytes, and the steps
    Func quotient{"quotient"};  // (d): a channel over the row's scale
    Func codes{"k"};

    WriteCodes(const Spec &spec, int bytes_in_step);
};

}  // namespace halation::algorithm
