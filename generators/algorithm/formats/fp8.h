// FP8: the formats "fp8", whose kind is a run-time value, and "e4m3fn", for that kind alone.
#pragma once
#include "generators/algorithm/spec.h"

namespace halation::algorithm {

// Which kind a cache has. See Cache in runtime/abi/call.h.
struct Fp8Kind {
    Param<int> fraction_bits{"fp8_fraction_bits"}, bias{"fp8_bias"};
    Param<float> largest{"fp8_largest"};
    // A byte is not finite if its bits under the mask are the code.
    Param<int> nan_mask{"fp8_nan_mask"}, nan_code{"fp8_nan_code"};
};

// Decoding is exact for every finite code. The others, e5m2's infinities among them, read as NaN.
// Encoding rounds to nearest, ties to even, and saturates. NaN becomes the kind's NaN.
CacheFormat fp8_format(const Fp8Kind &kind, bool only_e4m3);

}  // namespace halation::algorithm
