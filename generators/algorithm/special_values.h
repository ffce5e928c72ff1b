// Halide assumes that no float is NaN or infinite. These stand in for such values, or test for them by bits.
#pragma once
#include <Halide.h>

namespace halation::algorithm {

// The logit of a hidden key, in place of -inf. A running peak is never below kLowestPeak, so such a key's
// weight is exactly 0.
constexpr float kHidden = -3.4028234e38F;
constexpr float kLowestPeak = kHidden / 2;

constexpr int kInfinityBits = 0x7f800000;
inline Halide::Expr magnitude_bits(const Halide::Expr &x) { return Halide::reinterpret<int>(x) & 0x7fffffff; }
inline Halide::Expr holds_nan(const Halide::Expr &x) { return magnitude_bits(x) > kInfinityBits; }

inline Halide::Expr bits_of(float x) {
    return Halide::Internal::make_const(Halide::UInt(32),
                                        uint64_t{Halide::Internal::reinterpret_bits<uint32_t>(x)});
}

// These three are false of a NaN.
inline Halide::Expr is_zero(const Halide::Expr &x) { return magnitude_bits(x) == 0; }
inline Halide::Expr is_hidden(const Halide::Expr &logit) {
    return Halide::reinterpret<int>(logit) == Halide::Internal::reinterpret_bits<int>(kHidden);
}
inline Halide::Expr is_exactly(const Halide::Expr &x, float value) {
    return Halide::reinterpret<uint32_t>(x) == bits_of(value);
}

}  // namespace halation::algorithm
