#include "tests/reference/numbers.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "bench/support/tensors.h"

namespace halation::reference {
namespace {

// A sign bit, then the exponent, then the fraction.
struct Format {
    int bits, fraction_bits, bias;
    uint32_t largest_code, nan_code;
    bool has_infinity;  // at the code after the largest
    std::vector<float> values{};

    uint32_t sign() const { return 1U << (bits - 1); }

    double decode(uint32_t code) const {
        const uint32_t magnitude = code & (sign() - 1), unit = 1U << fraction_bits;
        const double direction = (code & sign()) != 0 ? -1 : 1;
        if (has_infinity && magnitude == largest_code + 1) return direction * INFINITY;
        if (code == nan_code || magnitude > largest_code) return NAN;
        const int exponent = static_cast<int>(magnitude / unit);
        return direction * std::ldexp(magnitude % unit + (exponent > 0 ? unit : 0),
                                      std::max(exponent, 1) - bias - fraction_bits);
    }

    uint32_t encode(double value) const {
        if (std::isnan(value)) return nan_code;
        const double size = std::min(std::abs(value), 4.0 * values[largest_code]);
        const int exponent = std::max(size > 0 ? std::ilogb(size) + bias : 1, 1);
        const double steps = std::nearbyint(std::ldexp(size, bias + fraction_bits - exponent));
        const uint32_t magnitude = std::min(((exponent - 1) << fraction_bits) + static_cast<uint32_t>(steps),
                                            largest_code + (bits > 8 ? 1 : 0));
        const uint32_t code = magnitude | (std::signbit(value) ? sign() : 0);
        return code == nan_code ? 0 : code;  // e4m3fnuz has no negative zero
    }
};

Format tabulated(Format format) {
    for (uint32_t code = 0; code < 2 * format.sign(); code++)
        format.values.push_back(static_cast<float>(format.decode(code)));
    return format;
}

const Format &format_of(int32_t type) {
    static const Format bf16 = tabulated({16, 7, 127, 0x7f7f, 0x7fc0, true});
    static const Format f16 = tabulated({16, 10, 15, 0x7bff, 0x7e00, true});
    static const Format e4m3fn = tabulated({8, 3, 7, 0x7e, 0x7f, false});
    static const Format e4m3fnuz = tabulated({8, 3, 8, 0x7f, 0x80, false});
    static const Format e5m2 = tabulated({8, 2, 15, 0x7b, 0x7f, true});
    if (type == HALATION_BF16) return bf16;
    if (type == HALATION_F16) return f16;
    if (type == HALATION_F8_E4M3FN) return e4m3fn;
    return type == HALATION_F8_E4M3FNUZ ? e4m3fnuz : e5m2;
}

template <class Stored, class Convert>
void convert_row(const void *elements, int64_t count, double *values, Convert convert) {
    for (int64_t n = 0; n < count; n++) {
        Stored stored;
        std::memcpy(&stored, static_cast<const char *>(elements) + n * sizeof stored, sizeof stored);
        values[n] = static_cast<double>(convert(stored));
    }
}

template <class Stored>
void put(void *element, Stored value) {
    std::memcpy(element, &value, sizeof value);
}

}  // namespace

void load_row(const void *elements, int32_t type, int64_t count, double *values) {
    const auto same = [](auto x) { return x; };
    if (type == HALATION_F32) return convert_row<float>(elements, count, values, same);
    if (type == HALATION_I32) return convert_row<int32_t>(elements, count, values, same);
    if (type == HALATION_I64) return convert_row<int64_t>(elements, count, values, same);
    if (type == HALATION_BOOL) return convert_row<uint8_t>(elements, count, values, same);
    if (type == HALATION_F8_E8M0)
        return convert_row<uint8_t>(elements, count, values,
                                    [](int byte) { return byte == 255 ? NAN : std::ldexp(1.0, byte - 127); });
    const auto look_up = [table = format_of(type).values.data()](uint32_t code) { return table[code]; };
    if (support::is_fp8(type)) return convert_row<uint8_t>(elements, count, values, look_up);
    convert_row<uint16_t>(elements, count, values, look_up);
}

double load(const void *element, int32_t type) {
    double value = 0;
    load_row(element, type, 1, &value);
    return value;
}

void store(void *element, int32_t type, double value) {
    if (type == HALATION_F32) return put(element, static_cast<float>(value));
    if (type == HALATION_I32) return put(element, static_cast<int32_t>(value));
    if (type == HALATION_I64) return put(element, static_cast<int64_t>(value));
    if (type == HALATION_BOOL) return put(element, static_cast<uint8_t>(value != 0));
    if (type == HALATION_F8_E8M0)
        return put(element,
                   static_cast<uint8_t>(
                       std::isnan(value) ? 255 : std::clamp(std::ceil(std::log2(value)) + 127, 0.0, 254.0)));
    const uint32_t code = format_of(type).encode(value);
    if (support::is_fp8(type)) return put(element, static_cast<uint8_t>(code));
    put(element, static_cast<uint16_t>(code));
}

double largest_finite(int32_t type) {
    const Format &format = format_of(type);
    return format.values[format.largest_code];
}

}  // namespace halation::reference
