// FP8, whose kind may be a run-time value.
#pragma once
#include "generators/algorithm/spec.h"

namespace halation::algorithm {

// See Format in runtime/abi/format.h.
struct Fp8Kind {
    Expr fraction_bits, bias, largest, nan_mask, nan_code;

    static Fp8Kind e4m3fn() { return {3, 7, 448.F, 0x7f, 0x7f}; }
};

// Decoding is exact for every finite code. The others, e5m2's infinities among them, read as NaN.
// Encoding rounds to nearest, ties to even, and saturates. NaN becomes the kind's NaN.
CacheFormat fp8_format(const Fp8Kind &kind, bool only_e4m3);

}  // namespace halation::algorithm
