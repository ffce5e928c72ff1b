#include "generators/algorithm/fp8.h"

namespace halation::algorithm {
using namespace Halide;

namespace {

Expr is_nan_code(const Expr &code, const Fp8Format &format) {
    const auto byte = [&](const Expr &bits) { return cast(code.type(), cast<uint8_t>(bits)); };
    return (code & byte(format.nan_mask)) == byte(format.nan_code);
}

}  // namespace

Expr spread_fp8(const Expr &byte, const Fp8Format &format, Type to) {
    const int fraction_bits = to.is_bfloat() ? 7 : 10;
    // Extending the sign lets one shift place all three fields.
    const Expr code = cast<uint16_t>(cast<int8_t>(byte)),
               shift = cast<uint16_t>(fraction_bits - format.fraction_bits);
    const Expr fields = code << shift & (cast<uint16_t>(0x7f) << shift | cast<uint16_t>(0x8000));
    return reinterpret(to, select(is_nan_code(code, format), cast<uint16_t>(0xffff), fields));
}

Expr decode_fp8(const Expr &byte, const Fp8Format &format, Type to) {
    if (to.bits() == 32) {
        // Vector units are slow on subnormal floats, so those codes go through an integer instead.
        const Expr magnitude = cast<int>(byte) & 0x7f;
        const Expr normal =
            (magnitude << cast<uint32_t>(23 - format.fraction_bits)) + ((127 - format.bias) << 23);
        const Expr step = reinterpret<float>((128 - format.bias - format.fraction_bits) << 23);
        const Expr bits = select(magnitude < (1 << cast<uint32_t>(format.fraction_bits)),
                                 reinterpret<int>(f32(magnitude) * step), normal);
        return reinterpret<float>(
            select(is_nan_code(byte, format), 0x7fc00000, bits | (cast<int>(byte) & 0x80) << 24));
    }
    const int fraction_bits = to.is_bfloat() ? 7 : 10, bias = to.is_bfloat() ? 127 : 15;
    return spread_fp8(byte, format, to) *
           reinterpret(to, cast<uint16_t>((2 * bias - format.bias) << fraction_bits));
}

Expr decode_fp8(const Expr &byte, const Fp8Format &format, const Spec &spec, const Tiling &tiling) {
    Expr any_format = decode_fp8(byte, format, tiling.operand);
    if (!tiling.from_e4m3) return any_format;
    Expr native = tiling.from_e4m3(byte, tiling.operand);
    // e4m3fn is the one format with a bias of 7.
    return spec.only_e4m3 ? native : guarded(format.bias == 7, native, any_format);
}

Expr encode_fp8(const Expr &value, const Fp8Format &format) {
    const Expr bits = reinterpret<int>(value);
    const Expr held = min(magnitude_bits(value), reinterpret<int>(Expr(format.largest)));
    // Count in the steps of the value's binade; subnormals share the steps of the lowest one.
    const Expr lowest_exponent = 128 - format.bias, exponent = max(held >> 23, lowest_exponent);
    const Expr per_step = reinterpret<float>((254 + format.fraction_bits - exponent) << 23);
    const Expr steps = cast<int>(round(reinterpret<float>(held) * per_step));
    const Expr code = ((exponent - lowest_exponent) << cast<uint32_t>(format.fraction_bits)) + steps;
    // e4m3fnuz, the one format with a bias of 8, has its NaN where the others have -0.
    const Expr fnuz = format.bias == 8;
    const Expr sign = select(bits < 0 && !(fnuz && code == 0), 0x80, 0);
    return cast<uint8_t>(select(holds_nan(value), select(fnuz, 0x80, 0x7f), code | sign));
}

}  // namespace halation::algorithm
