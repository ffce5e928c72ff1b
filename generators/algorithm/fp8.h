// FP8 is a byte and these two conversions. The format is a run-time value.
#pragma once
#include "generators/algorithm/inputs.h"

namespace halation::algorithm {

// Exact for every finite code. The others, e5m2's infinities among them, read as NaN.
Expr decode_fp8(const Expr &byte, const Fp8Format &format, Type to);
// The same to the operand type, by the target's own conversion where there is one.
Expr decode_fp8(const Expr &byte, const Fp8Format &format, const Spec &spec, const Tiling &tiling);

// The byte's fields in their places in a 16-bit float: its value, but for the exponent's bias.
Expr spread_fp8(const Expr &byte, const Fp8Format &format, Type to);

// Rounds an f32 to nearest, ties to even, and saturates. NaN becomes the format's NaN.
Expr encode_fp8(const Expr &value, const Fp8Format &format);

}  // namespace halation::algorithm
