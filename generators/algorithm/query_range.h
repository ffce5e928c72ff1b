// Lets bf16 queries be multiplied as f16, to which FP8 keys are the quicker to widen. Each row is scaled by
// the power of two that puts its largest channel near f16's top, and its scores are scaled back. That is
// exact for every channel above 2^-31 of the largest.
#pragma once
#include "generators/algorithm/spec.h"

namespace halation::algorithm {

struct QueryRange {
    // (d, i) and (i), for the queries and for their rope: the bits of each magnitude, and of the largest.
    std::vector<Func> sizes, largest;
    Func exponent{"query_exponent"};  // (i): as an f32's field

    // Of rows (d, i), each with its number of channels.
    explicit QueryRange(const std::vector<std::pair<Func, int>> &rows);

    Expr into_range() const;  // of row i
    Expr back() const;
};

}  // namespace halation::algorithm
