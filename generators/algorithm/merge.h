// Joins states that were computed over disjoint keys. Each state is one term of the online softmax.
#pragma once
#include "generators/algorithm/attention.h"
#include "generators/algorithm/results.h"

namespace halation::algorithm {

// Joins the pieces of a split tile, for tiling.rows rows and `channels` channels of it. A block is
// tiling.key_block pieces. Piece n > 0 is in slot partial + n * slot_step, and piece 0 in first_slot.
// The item's first_row is the first row to join, which is row state_row of each slot.
struct MergeSplits {
    Param<int> pieces{"pieces"}, first_slot{"first_slot"}, slot_step{"slot_step"}, state_row{"state_row"},
        channel_block{"channel_block"};
    PartialStates states;
    Func logit{"piece_peak"}, mass{"piece_total"};  // (j, i, b)
    Func value{"piece_mix"};                        // (d, j, i, b)
    OnlineSoftmax softmax;
    Normalized normalized;
    std::vector<Scatter> outputs;

    MergeSplits(const AttentionInputs &in, const Spec &spec, const Tiling &tiling, int channels);

private:
    Terms terms(const AttentionInputs &in, const Spec &spec, const Tiling &tiling, int channels);
};

// The public operation, for `channels` channels of one (token, head). Its tiles have one row.
struct MergeStates {
    ImageParam outs, lses, other_out, other_lse;  // states from `stacked` on are the other one
    Param<int> states{"states"}, stacked{"stacked"}, token{"token"}, head{"head"},
        channel_block{"channel_block"}, value_dim{"value_dim"}, writes_lse{"writes_lse"};
    Param<float> lse_unit{"lse_unit"};
    Func logit{"state_lse"};  // (j, i, b)
    Func value{"state_out"};  // (d, j, i, b)
    OnlineSoftmax softmax;
    Normalized normalized;
    std::vector<Scatter> outputs;

    MergeStates(Type type, const Tiling &tiling, int channels);

private:
    Terms terms(const Tiling &tiling, int channels);
};

}  // namespace halation::algorithm
