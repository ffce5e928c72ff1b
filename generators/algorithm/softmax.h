// A softmax-weighted sum, folded over blocks. Attention and both merges are this with other terms.
#pragma once
#include "generators/algorithm/spec.h"

namespace halation::algorithm {

// What a run of keys comes to: the result is mix / total, and the sum of weights 2^(peak * gain) * total.
struct State {
    Expr peak, total;  // of row i
    Expr mix;          // of channel d of row i

    static State empty();
};

struct Terms {
    Func logit;  // (j, i, b)
    Expr gain;   // a term's weight is 2^(logit * gain)
    Expr blocks;
    Expr value;        // of channel d of term (j, i, b), in the operand type
    Expr value_scale;  // optional, of term (j, b): multiplies its value
    Expr mass;         // optional, of term (j, i, b): what it adds to the total for each unit of weight
};

struct OnlineSoftmax {
    RDom rj, rb;
    Func block_peak{"block_peak"}, peak{"peak"}, decay{"decay"}, block_sum{"block_sum"};  // (i, b)
    Func weight{"weight"}, share{"share"};                                                // (j, i, b)
    Func block_mix{"block_mix"};                                                          // (d, i, b)
    Func last_peak{"last_peak"}, total{"total"}, mix{"mix"};  // (i), (i) and (d, i): folds over rb
    // Defined only for scaled values with f16 operands, which must start from the empty state: the
    // unit that shares and the mix are counted in.
    Func block_unit{"block_unit"}, unit{"unit"}, last_unit{"last_unit"};
    State end;

    OnlineSoftmax(const Terms &terms, const State &start, const Tiling &tiling);
};

// A base-2 logit of row i that has no value. Both fields may be undefined.
struct Sink {
    Expr present, logit;
};

// The result and the log-sum-exp of a finished state. The result needs only the mix and `factor`.
struct Normalized {
    Func sink_logit{"sink_logit"};                  // (i); defined if there may be a sink
    Func log_total{"log_total"}, factor{"factor"};  // (i); the logarithm is in base 2
    Expr result;                                    // of (d, i), in f32
    Expr lse_bits;  // of (i): the f32's bits, since Halide would keep neither -inf nor NaN

    Normalized(const State &state, const Expr &gain, const Sink &sink, const Expr &lse_unit,
               const Tiling &tiling);
};

}  // namespace halation::algorithm
