// Attention for one work item: a tile of query rows against a run of key blocks.
// Prefill, paged decode and MLA are all this; they differ in their operands and their schedules.
#pragma once
#include "generators/algorithm/logits.h"
#include "generators/algorithm/normalize.h"
#include "generators/algorithm/operands.h"

namespace halation::algorithm {

struct Attention {
    KeySource keys;
    Expr request_rows;  // for each KV head
    Operands operands;
    RDom rd, rope_rd;
    Func score;  // (j, i, b); for MLA a second update adds the rope channels
    Logits logits;
    OnlineSoftmax softmax;

    // `start` is the state that earlier keys left.
    Attention(const AttentionInputs &in, const Operands &operands, const State &start, const Spec &spec,
              const Tiling &tiling);
};

// The result of row i, once all of its keys are in `state`.
Normalized finish_attention(const State &state, const AttentionInputs &in, const Spec &spec,
                            const Tiling &tiling);

}  // namespace halation::algorithm
