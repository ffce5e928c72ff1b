// How a cache stores a row of channels. One definition serves every target, for attention and for append.
// Register one with Registered<CacheFormat> from registry.h; docs/adding-a-format.md has an example.
#pragma once
#include <Halide.h>

#include <functional>

namespace halation::algorithm {

// One token's words, or its channels, by number.
using Row = std::function<Halide::Expr(const Halide::Expr &index)>;

// What a target wants of a conversion, and what it offers for one.
struct Widening {
    Halide::Type to;
    // The result may be too small by the format's `shortfall`, which the caller then puts into the scale.
    bool may_fall_short = false;
    // Optional: its own conversion of an e4m3fn byte to a 16-bit float.
    std::function<Halide::Expr(Halide::Expr, Halide::Type)> from_e4m3 = nullptr;
    // Optional: its own way to a row's n-th nibble, counting the low half of a byte first, in 16 bits.
    std::function<Halide::Expr(const Row &bytes, const Halide::Expr &n)> nibble_of = nullptr;
    // Optional: its own conversions of an e4m3fnuz byte, and of an e2m1 nibble, to a 16-bit float.
    std::function<Halide::Expr(Halide::Expr, Halide::Type)> from_e4m3fnuz = nullptr, from_e2m1 = nullptr;
};

struct CacheFormat {
    // Packing: each group of `channels` channels takes `words` words, with any scale of its own among them.
    int channels = 1, words = 1;
    std::function<Halide::Expr(const Row &words, const Halide::Expr &channel, const Widening &)> decode;
    // For a format that has scales, the channels are f32 and already divided by the scale.
    std::function<Halide::Expr(const Row &channels, const Halide::Expr &word)> encode;
    // The magnitude to which compute_scales brings a row's largest channel.
    Halide::Expr largest = 1.F;
    Halide::Expr shortfall = 1.F;
    Halide::Type word_type = Halide::UInt(8);

    bool is_packed() const { return channels != 1 || words != 1; }
    // A real value is the decoded one times k_scale or v_scale.
    bool has_scales() const { return word_type.bytes() == 1; }
    template <class Count>
    Count words_for(const Count &count) const {
        return is_packed() ? count / channels * words : count;
    }
};

// A cache of 16-bit or 32-bit floats.
CacheFormat plain_format(Halide::Type type);
// These are as halation_cache_format describes them.
CacheFormat e2m1_format();
CacheFormat q8_0_format();
CacheFormat q4_0_format();
// For block scales: powers of two. Encoding rounds up.
CacheFormat e8m0_format();

// The same numbers, in a row whose words are bytes.
CacheFormat as_bytes(const CacheFormat &format);
// Each channel is one of `elements` times scale_of(channel), which is f32 or has the type that decoding
// gives.
CacheFormat in_blocks(const CacheFormat &elements, const Row &scale_of);

}  // namespace halation::algorithm
