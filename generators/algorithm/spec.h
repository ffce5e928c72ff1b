// What is fixed when a kernel is compiled. Everything else is an input.
#pragma once
#include <Halide.h>

#include <functional>

#include "generators/algorithm/formats/format.h"
#include "generators/algorithm/special_values.h"
#include "generators/algorithm/variant.h"
#include "runtime/abi/features.h"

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
    // These five say the same as `abilities`. They are closed, and a new feature is asked for with has().
    Addressing addressing = Addressing::paged;
    bool fp8 = false;      // the cache holds bytes, and has scales
    bool general = false;  // any layout and alignment; else rows of whole, aligned 16-byte pieces
    bool softcap = false;  // also scales that are negative or nearly zero
    bool biases = false;   // ALiBi and masks
    const Variant *variant = nullptr;
    uint32_t abilities = 0;
    // MLA keeps its latent in K and its rope in V.
    CacheFormat k_format = plain_format(type), v_format = k_format;
    std::string format_name = "bf16";
    // Optional: the pair that those two are, which may give them block scales.
    const internal::TunedFormats *tuned_formats = nullptr;
    bool has_own_format = false;  // they are a program's own, which no call can name
    CacheFormat query_format = plain_format(type);

    bool has(internal::Ability ability) const { return (abilities & ability) != 0; }
    bool takes_blocked() const {
        return general && (has(internal::kBlockedLayout) || !has(internal::kUnaligned));
    }
    bool hides_by_variant() const { return variant != nullptr && variant->visible; }
    // It reads a mask only as the bits that its screen packed.
    bool packs_masks() const { return !biases && has(internal::kPackedMask); }
    bool has_masks() const { return biases || packs_masks(); }
    bool has_alibi() const { return biases || has(internal::kAlibi); }
    // MLA whose value is the whole key. Its latent and its rope are then one operand.
    bool joins_rope() const { return value_dim == key_dim + rope_dim && rope_dim > 0; }
    // It learns the formats of K and V as it runs, and decodes them as it loads them.
    bool takes_any_format() const { return has(internal::kAnyFormat); }
    bool has_block_scales() const { return tuned_formats != nullptr && tuned_formats->block_channels > 0; }
    // Of Operands::keys.stored.
    Type cache_type() const { return takes_any_format() ? type : k_format.word_type; }
};

// Choices that change rounding only, so a schedule makes them.
struct Tiling {
    int rows = 0, key_block = 0;
    Type operand = Halide::Float(32);          // what the two products multiply: f32, Q's type, or f16
    std::function<Expr(Expr)> exp2 = nullptr;  // 0 for very negative arguments, -inf included
    // The running peak moves only when a logit passes it by this many powers of two, or by as many as
    // f16 has room for.
    float peak_slack = 0;
    // The peak's own weight: a power of two that keeps faint weights clear of the operand type's
    // subnormals. With f16 it is at least 2^12.
    float share_gain = 1;  // so named in release 0.1
    // Soft caps up to this take a short form of tanh, whose error is the cap times that of exp2.
    float largest_short_cap = 0;
    // Optional: the target's own conversion of an e4m3fn byte to a 16-bit float.
    std::function<Expr(Expr, Type)> from_e4m3 = nullptr;
    // The soft cap and ALiBi are computed even when they are off, which is quicker when they are on.
    bool expects_options = false;
    // Optional: the target's own tanh, good to 2^-16 of its result. It is then the short form.
    std::function<Expr(Expr)> tanh = nullptr;
    // These are as in Widening.
    std::function<Expr(const Row &, const Expr &)> nibble_of = nullptr;
    std::function<Expr(Expr, Type)> from_e4m3fnuz = nullptr, from_e2m1 = nullptr;
    // Optional: from_e4m3 for queries and keys alone, where it is the scores' instruction that converts them.
    std::function<Expr(Expr, Type)> score_from_e4m3 = nullptr;
};

constexpr float kLog2E = 1.44269504F;

inline Expr f32(const Expr &x) { return Halide::cast<float>(x); }

// An expression of `variable`, at `value`.
inline Expr taken_at(const Expr &e, const Var &variable, const Expr &value) {
    return Halide::Internal::substitute(variable.name(), value, e);
}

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
