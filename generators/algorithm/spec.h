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

    Type cache_type() const { return fp8 ? Halide::UInt(8) : type; }
};

// Choices that change rounding only, so a schedule makes them.
struct Tiling {
    int rows = 0, key_block = 0;
    Type operand = Halide::Float(32);  // what the two products multiply: f32, or Q's type
    std::function<Expr(Expr)> exp2;    // 0 for very negative arguments, -inf included
    // The running peak moves only when a logit passes it by this many powers of two.
    float peak_slack = 0;
    // Weights are rounded to the operand type times this power of two, for hardware without subnormals.
    float share_gain = 1;
    // Soft caps up to this take a short form of tanh, whose error is the cap times that of exp2.
    float largest_short_cap = 0;
};

inline Expr f32(const Expr &x) { return Halide::cast<float>(x); }

// `value` where the condition holds, and else `otherwise`, without the loads that `value` makes.
inline Expr guarded(const Expr &condition, const Expr &value, const Expr &otherwise) {
    using Halide::Internal::Call;
    return Call::make(value.type(), Call::if_then_else, {condition, value, otherwise}, Call::PureIntrinsic);
}
inline Expr guarded(const Expr &condition, const Expr &value) {
    return guarded(condition, value, Halide::cast(value.type(), 0));
}

}  // namespace halation::algorithm
