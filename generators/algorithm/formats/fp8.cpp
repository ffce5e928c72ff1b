#include "generators/algorithm/formats/fp8.h"

namespace halation::algorithm {
using namespace Halide;

namespace {

Expr is_nan_code(const Expr &code, const Fp8Kind &kind) {
    const auto byte = [&](const Expr &bits) { return cast(code.type(), cast<uint8_t>(bits)); };
    return (code & byte(kind.nan_mask)) == byte(kind.nan_code);
}

// The byte's fields in their places in a 16-bit float: its value, but for the exponent's bias.
Expr placed_fields(const Expr &byte, const Fp8Kind &kind, Type to) {
    const int fraction_bits = to.is_bfloat() ? 7 : 10;
    // Extending the sign lets one shift place all three fields.
    const Expr code = cast<uint16_t>(cast<int8_t>(byte)),
               shift = cast<uint16_t>(fraction_bits - kind.fraction_bits);
    const Expr fields = code << shift & (cast<uint16_t>(0x7f) << shift | cast<uint16_t>(0x8000));
    return reinterpret(to, select(is_nan_code(code, kind), cast<uint16_t>(0xffff), fields));
}

// The exponent keeps f16's bias, which spares a vector unit the multiplication, and all subnormal floats.
Expr decode_short(const Expr &byte, const Fp8Kind &kind, Type to) {
    const Expr exact = f32(placed_fields(byte, kind, Float(16)));
    return to == Float(32) ? exact : reinterpret(to, cast<uint16_t>(reinterpret<uint32_t>(exact) >> 16));
}

Expr shortfall(const Fp8Kind &kind) { return reinterpret<float>((127 + 15 - kind.bias) << 23); }

Expr decode(const Expr &byte, const Fp8Kind &kind, Type to) {
    if (to.bits() == 32) return decode_short(byte, kind, to) * shortfall(kind);
    const int fraction_bits = to.is_bfloat() ? 7 : 10, bias = to.is_bfloat() ? 127 : 15;
    return placed_fields(byte, kind, to) *
           reinterpret(to, cast<uint16_t>((2 * bias - kind.bias) << fraction_bits));
}

Expr encode(const Expr &value, const Fp8Kind &kind) {
    const Expr bits = reinterpret<int>(value);
    const Expr held = min(magnitude_bits(value), reinterpret<int>(kind.largest));
    // Count in the steps of the value's binade; subnormals have the steps of the lowest one.
    const Expr lowest_exponent = 128 - kind.bias, exponent = max(held >> 23, lowest_exponent);
    const Expr per_step = reinterpret<float>((254 + kind.fraction_bits - exponent) << 23);
    const Expr steps = cast<int>(round(reinterpret<float>(held) * per_step));
    const Expr code = ((exponent - lowest_exponent) << cast<uint32_t>(kind.fraction_bits)) + steps;
    // e4m3fnuz, the one kind with a bias of 8, has its NaN where the others have -0.
    const Expr fnuz = kind.bias == 8;
    const Expr sign = select(bits < 0 && !(fnuz && code == 0), 0x80, 0);
    return cast<uint8_t>(select(holds_nan(value), select(fnuz, 0x80, 0x7f), code | sign));
}

}  // namespace

CacheFormat fp8_format(const Fp8Kind &kind, bool only_e4m3) {
    CacheFormat format;
    format.decode = [=](const Row &words, const Expr &channel, const Widening &how) {
        const Expr byte = words(channel);
        if (how.may_fall_short) return decode_short(byte, kind, how.to);
        if (only_e4m3) return how.from_e4m3 ? how.from_e4m3(byte, how.to) : decode(byte, kind, how.to);
        // A kind's bias tells it from the others.
        Expr value = decode(byte, kind, how.to);
        if (how.from_e4m3fnuz) value = guarded(kind.bias == 8, how.from_e4m3fnuz(byte, how.to), value);
        return how.from_e4m3 ? guarded(kind.bias == 7, how.from_e4m3(byte, how.to), value) : value;
    };
    format.encode = [=](const Row &channels, const Expr &word) { return encode(channels(word), kind); };
    format.largest = kind.largest;
    format.shortfall = shortfall(kind);
    return format;
}

}  // namespace halation::algorithm
