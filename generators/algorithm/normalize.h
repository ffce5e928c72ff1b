// The result and the log-sum-exp of a finished state.
#pragma once
#include "generators/algorithm/softmax.h"

namespace halation::algorithm {

// A base-2 logit of row i that has no value. Both fields may be undefined.
struct Sink {
    Expr present, logit;
};

// The result needs only the mix and `factor`.
struct Normalized {
    Func sink_logit{"sink_logit"};                  // (i); defined if there may be a sink
    Func log_total{"log_total"}, factor{"factor"};  // (i); the logarithm is in base 2
    Expr result;                                    // of (d, i), in f32
    Expr lse_bits;  // of (i): the f32's bits, since Halide would keep neither -inf nor NaN

    Normalized(const State &state, const Expr &gain, const Sink &sink, const Expr &lse_unit,
               const Tiling &tiling);
};

}  // namespace halation::algorithm
