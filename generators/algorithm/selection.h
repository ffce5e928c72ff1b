// The scores by which keys are selected, for one token: a work item's rows are that token's heads.
#pragma once
#include "generators/algorithm/operands.h"

namespace halation::algorithm {

struct IndexScores {
    KeySource keys;
    Operands operands;
    RDom rd, ri;
    Func product{"product"};          // (i, j, b)
    Func head_weight{"head_weight"};  // (i)
    Func score{"index_score"};        // (j, b), over the tile's heads

    IndexScores(const AttentionInputs &in, Operands operands, const Spec &spec, const Tiling &tiling);
};

}  // namespace halation::algorithm
