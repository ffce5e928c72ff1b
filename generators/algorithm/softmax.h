// A softmax-weighted sum, folded over blocks. Attention and both merges are this with other terms.
#pragma once
#include "generators/algorithm/weight_format.h"

namespace halation::algorithm {

struct Terms {
    Func logit;  // (j, i, b)
    Expr gain;   // a term's weight is 2^(logit * gain)
    Expr blocks;
    Expr value;        // of channel d of term (j, i, b), in the operand type
    Expr value_scale;  // optional, of term (j, b): multiplies its value
    Expr mass;         // optional, of term (j, i, b): what it adds to the total for each unit of weight
};

struct OnlineSoftmax : WeightFormat {
    RDom rj, rb;
    Func block_peak{"block_peak"}, peak{"peak"}, decay{"decay"}, block_sum{"block_sum"};  // (i, b)
    Func weight{"weight"}, rounded_weight{"rounded_weight"};                              // (j, i, b)
    Func block_mix{"block_mix"};                                                          // (d, i, b)
    Func last_peak{"last_peak"}, total{"total"}, mix{"mix"};  // (i), (i) and (d, i): folds over rb
    State end;
    Func share = rounded_weight;  // its name in release 0.1

    OnlineSoftmax(const Terms &terms, const State &start, const Tiling &tiling);
};

}  // namespace halation::algorithm
