// cap * tanh(logit / cap). The cap multiplies any error of tanh, so 11 bits of it would be 2% of a weight.
#pragma once
#include "generators/algorithm/spec.h"

namespace halation::algorithm {

struct SoftCap {
    // score * scale, and then capped unless `cap` is 0. If there are constants, this is a choice whose first
    // side is a short form for small logits.
    Expr logit;
    Expr unit;                    // optional: what a logit of 1 stands for
    std::vector<Func> constants;  // with no dimensions

    // If nothing will be added to the logit, it may have a unit, which saves a multiplication.
    SoftCap(const Expr &score, const Expr &scale, const Expr &cap, const Tiling &tiling, bool may_have_unit);
};

}  // namespace halation::algorithm
