// cap * tanh(logit / cap). Hardware tanh has 11 bits, which a cap of 50 would turn into 2% of a weight.
#pragma once
#include "generators/algorithm/spec.h"

namespace halation::algorithm {

struct SoftCap {
    // score * scale, and then capped unless `cap` is 0. If there are constants, this is a choice whose first
    // side is a short form for small logits.
    Expr logit;
    std::vector<Func> constants;  // with no dimensions

    SoftCap(const Expr &score, const Expr &scale, const Expr &cap, const Tiling &tiling);
};

}  // namespace halation::algorithm
