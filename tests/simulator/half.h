// Conversions between f32 and the narrower types.
#pragma once
#include <cmath>
#include <cstring>

#include "tests/simulator/instructions.h"

namespace halation::simulator {

using instructions::Element;

inline float float_of_bits(uint32_t bits) {
    float value = 0;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

inline uint32_t bits_of(float value) {
    uint32_t bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    return bits;
}

inline float half_to_float(Element element, uint16_t half) {
    if (element == Element::bf16) return float_of_bits(uint32_t{half} << 16);
    const uint32_t magnitude = half & 0x7FFFU;
    const uint32_t rebiased = (magnitude << 13) + (magnitude >= 0x7C00 ? 224U << 23 : 112U << 23);
    const uint32_t bits = magnitude < 0x400 ? bits_of(float(magnitude) * 0x1p-24F) : rebiased;
    return float_of_bits(bits | (half & 0x8000U) << 16);
}

// To the nearest, with ties to even.
inline uint16_t float_to_half(Element element, float value) {
    if (std::isnan(value)) return 0x7FFF;
    const uint32_t bits = bits_of(value);
    if (element == Element::bf16) return uint16_t((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
    const uint32_t sign = bits >> 16 & 0x8000;
    const float magnitude = std::fabs(value);
    if (magnitude >= 65520.F) return uint16_t(sign | 0x7C00);
    if (magnitude < 0x1p-14F) return uint16_t(sign | uint32_t(std::nearbyint(magnitude * 0x1p24F)));
    const uint32_t rebiased = bits_of(magnitude) - (112U << 23);
    return uint16_t(sign | (rebiased + 0xFFF + (rebiased >> 13 & 1)) >> 13);
}

// Element `index` of a run of registers, which are filled from their low bits up.
inline float packed_element(Element element, const uint32_t *registers, int index) {
    if (element == Element::bf16 || element == Element::f16)
        return half_to_float(element, uint16_t(registers[index / 2] >> (index % 2 * 16)));
    if (element == Element::e2m1) {
        const uint32_t code = registers[index / 8] >> (index % 8 * 4);
        return half_to_float(Element::f16, uint16_t((code & 7) << 9 | (code & 8) << 12)) * 0x1p14F;
    }
    const auto byte = uint8_t(registers[index / 4] >> (index % 4 * 8));
    const float fields = half_to_float(Element::f16, uint16_t((byte & 0x7F) << 7 | (byte & 0x80) << 8));
    if (element == Element::e4m3) return (byte & 0x7F) == 0x7F ? NAN : fields * 256;
    return byte == 0x80 ? NAN : fields * 128;
}

}  // namespace halation::simulator
