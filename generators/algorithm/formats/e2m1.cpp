// Four-bit floats: a sign, and one of 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
#include "generators/algorithm/spec.h"

namespace halation::algorithm {
using namespace Halide;

namespace {

Expr decode(const Row &bytes, const Expr &channel, const Widening &how) {
    const Expr code = cast<uint32_t>(bytes(channel / 2)) >> cast<uint32_t>(channel % 2 * 4);
    // The fields in their places in an f16 give the value, but for the exponent's bias.
    const Expr fields = cast<uint16_t>((code & 7) << 9 | (code & 8) << 12);
    return cast(how.to, f32(reinterpret(Float(16), fields)) * 0x1p14F);
}

// To nearest, with ties to the even code. There is no code for NaN, which gets 0.
Expr code_of(const Expr &value) {
    const Expr size = magnitude_bits(value);
    Expr code = select(reinterpret<int>(value) < 0, 8, 0);
    int below = 0;
    for (const float halfway : {0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5.F})
        code += select(size > Internal::reinterpret_bits<int>(halfway) - below++ % 2, 1, 0);
    return select(holds_nan(value), 0, code);
}

Expr encode(const Row &channels, const Expr &byte) {
    return cast<uint8_t>(code_of(channels(2 * byte)) | code_of(channels(2 * byte + 1)) << 4);
}

}  // namespace

CacheFormat e2m1_format() { return {2, 1, decode, encode, 6.F}; }

}  // namespace halation::algorithm
