// Four-bit floats: a sign, and one of 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
#include "generators/algorithm/spec.h"

namespace halation::algorithm {
using namespace Halide;

namespace {

Expr decode(const Row &bytes, const Expr &channel, const Widening &how) {
    const Expr code = how.nibble_of
                          ? how.nibble_of(bytes, channel)
                          : cast<uint16_t>(bytes(channel / 2) >> cast<uint8_t>(channel % 2 * 4) & 15);
    if (how.from_e2m1) return how.from_e2m1(code, how.to);
    // The fields in their places in a 16-bit float give the value, but for the exponent's bias. That may be
    // a subnormal, which an f32 should not be. In a bf16 one product reaches both places.
    const Expr as_f16 = reinterpret(Float(16), (code & 7) * 0x200 | (code & 8) * 0x1000);
    if (how.to == Float(32)) return f32(as_f16) * 0x1p14F;
    if (how.to == Float(16)) return as_f16 * reinterpret(how.to, cast<uint16_t>((15 + 14) << 10));
    return reinterpret(how.to, code * 0x1040 & 0x81c0) *
           reinterpret(how.to, cast<uint16_t>((127 + 126) << 7));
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
