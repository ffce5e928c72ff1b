// What is fixed when a kernel is compiled. Everything else is an input.
#pragma once
#include <Halide.h>

#include <functional>

#include "generators/algorithm/variant.h"

namespace halation::algorithm {

using Halide::Expr;
using Halide::Func;
using Halide::ImageParam;
using Halide::Param;
using Halide::RDom;
using Halide::Type;
using Halide::Var;

// A channel, a query row, a key within its block, and a block of keys.
// NOLINTNEXTLINE(cert-err58-cpp)
inline const Var d{"d"}, i{"i"}, j{"j"}, b{"b"};

enum class Addressing { contiguous, paged, either };

// Which calls a kernel serves.
struct Spec {
    Type type = Halide::BFloat(16);      // of Q and of the result
    int key_dim = 128, value_dim = 128;  // the largest; smaller ones are padded with zeros
    int rope_dim = 0;                    // MLA: more key channels, which are not values
    Addressing addressing = Addressing::paged;
    bool fp8 = false;      // the cache holds bytes in any of the FP8 formats, and has scales
    bool general = false;  // any layout and alignment; else rows of whole, aligned 16-byte pieces
    bool softcap = false;  // also scales that are negative or nearly zero
    bool biases = false;   // ALiBi and masks
    const Variant *variant = nullptr;
    bool only_e4m3 = false;  // with fp8: the one format is e4m3fn, so nothing tests which it is

    Type cache_type() const { return fp8 ? Halide::UInt(8) : type; }
};

// Choices that change rounding only, so a schedule makes them.
struct Tiling {
    int rows = 0, key_block = 0;
    Type operand = Halide::Float(32);  // what the two products multiply: f32, or Q's type
    std::function<Expr(Expr)> exp2;    // 0 for very negative arguments, -inf included
    // The running peak moves only when a logit passes it by this many powers of two, or by as many as
    // f16 has room for.
    float peak_slack = 0;
    // The peak's own weight: a power of two that keeps faint weights clear of the operand type's
    // subnormals. With f16 it is raised to kLeastF16Gain.
    float share_gain = 1;
    // Soft caps up to this take a short form of tanh, whose error is the cap times that of exp2.
    float largest_short_cap = 0;
    // Optional: the target's own conversion of an e4m3fn byte to a 16-bit float.
    std::function<Expr(Expr, Type)> from_e4m3 = nullptr;
};

// A weight of 2^-26 of the peak's is then still a normal f16.
constexpr float kLeastF16Gain = 4096;

inline Expr f32(const Expr &x) { return Halide::cast<float>(x); }

// Halide assumes that no float is NaN or infinite, so a test that may meet one must look at its bits.
constexpr int kInfinityBits = 0x7f800000;
inline Expr magnitude_bits(const Expr &x) { return Halide::reinterpret<int>(x) & 0x7fffffff; }
inline Expr holds_nan(const Expr &x) { return magnitude_bits(x) > kInfinityBits; }

// `value` where the condition holds, and else `otherwise`, without the loads that `value` makes.
// Halide lifts whatever is used twice out of a guard, so such a load needs a guard of its own.
inline Expr guarded(const Expr &condition, const Expr &value, const Expr &otherwise) {
    using Halide::Internal::Call;
    return Call::make(value.type(), Call::if_then_else, {condition, value, otherwise}, Call::PureIntrinsic);
}
inline Expr guarded(const Expr &condition, const Expr &value) {
    return guarded(condition, value, Halide::cast(value.type(), 0));
}

}  // namespace halation::algorithm
