// Writes a tile to the caller's tensors, or to the workspace for a later merge.
#pragma once
#include "generators/algorithm/inputs.h"
#include "generators/algorithm/normalize.h"

namespace halation::algorithm {

// An output of which a pipeline writes some elements and leaves the rest alone.
struct Scatter {
    Func output;
    RDom over;  // channels and then rows, or rows alone

    // `at`, `value` and `where` are expressions of d and i. With 0 `channels` they are of i alone.
    Scatter(const std::string &name, const std::vector<Expr> &at, const Expr &value, const Expr &where,
            int channels, int rows, int dense, bool aligned);
    // An output that is written whole.
    explicit Scatter(Func whole) : output(std::move(whole)) {}
};

// `out` and `lse`. The tile's element (d, i) is channel first_channel + d of row i.
std::vector<Scatter> store_result(const Normalized &normalized, const AttentionInputs &in, const Spec &spec,
                                  const Expr &where, const Expr &first_channel, int channels, int rows);

// The workspace holds states as (d, row, slot) and (row, slot).
struct PartialStates {
    ImageParam mix, peak, total;
    PartialStates();
};

// `partial_mix`, `partial_peak` and `partial_total`, if the item has a slot.
std::vector<Scatter> store_state(const State &state, const AttentionInputs &in, const Spec &spec,
                                 const Expr &first_channel, int rows);

}  // namespace halation::algorithm
