// Four-bit floats: a sign, and one of 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
#include "generators/algorithm/spec.h"

namespace halation::algorithm {
using namespace Halide;

namespace {

Expr decode(const Row &bytes, const Expr &channel, const Widening &how) {
    const Expr byte = bytes(channel / 2);
    const Expr code = how.nibble_of ? how.nibble_of(byte, channel % 2) : cast<uint16_t>(byte) >> cast<uint16_t>(channel % 2 * 4);
    // The fields in their places in a 16-bit float give the value, but for the exponent's bias. That may be
    // a subnormal, which a CPU converts from f16 at no cost.
    const Type type = how.nibble_of ? how.to : Float(16);
    const int fraction_bits = type.is_bfloat() ? 7 : 10, bias = type.is_bfloat() ? 127 : 15;
    // In a bf16 the two places are far enough apart for one product to reach both.
    const Expr placed = reinterpret(type, type.is_bfloat() ? code * 0x1040 & 0x81c0 : (code & 7) * 0x200 | (code & 8) * 0x1000);
    const Expr gain = reinterpret(type, cast<uint16_t>((2 * bias - 1) << fraction_bits));
    return how.nibble_of ? placed * gain : cast(how.to, f32(placed) * 0x1p14F);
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
