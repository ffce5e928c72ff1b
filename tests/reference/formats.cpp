#include "tests/reference/formats.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "bench/support/tensors.h"
#include "tests/reference/numbers.h"

namespace halation::reference {
namespace {

using support::element_bytes;
using support::row_extent;

constexpr std::array<double, 8> kE2m1{0, 0.5, 1, 1.5, 2, 3, 4, 6};
constexpr int64_t kGroup = 32;

double unpack(const unsigned char *row, int32_t format, int64_t channel) {
    if (format == HALATION_FORMAT_E2M1) {
        const int code = row[channel / 2] >> channel % 2 * 4 & 15;
        return code < 8 ? kE2m1.at(code) : -kE2m1.at(code - 8);
    }
    const unsigned char *group = row + row_extent(format, channel), *codes = group + 2;
    const int64_t n = channel % kGroup;
    const int code = format == HALATION_FORMAT_Q8_0 ? static_cast<int8_t>(codes[n])
                                                    : (n < 16 ? codes[n] % 16 : codes[n - 16] / 16) - 8;
    return load(group, HALATION_F16) * code;
}

int nearest_e2m1(float value) {
    if (std::isnan(value)) return 0;
    const double size = std::min(std::abs(value), 6.F);
    int best = 0;
    for (int code = 1; code < 8; code++) {
        const double error = std::abs(kE2m1.at(code) - size), least = std::abs(kE2m1.at(best) - size);
        if (error < least || (error == least && code % 2 == 0)) best = code;
    }
    return best + (std::signbit(value) ? 8 : 0);
}

// The first that has the largest magnitude, or NaN.
float extreme_of(const float *values, int64_t count) {
    float extreme = 0;
    for (int64_t n = 0; n < count; n++)
        if (std::isnan(values[n]) || std::abs(values[n]) > std::abs(extreme)) extreme = values[n];
    return extreme;
}

void pack_group(unsigned char *group, int32_t format, const float *values) {
    const bool is_q8 = format == HALATION_FORMAT_Q8_0;
    const float extreme = extreme_of(values, kGroup), step = is_q8 ? std::abs(extreme) / 127 : extreme / -8;
    store(group, HALATION_F16, step);
    const auto code = [&, per_step = 1 / step](int64_t n) {
        // volatile, so that the product is rounded before the sum.
        const volatile float steps = std::isfinite(per_step) ? values[n] * per_step : 0;
        return is_q8 ? static_cast<int>(std::round(steps)) : std::min(static_cast<int>(steps + 8.5F), 15);
    };
    for (int64_t n = 0; n < (is_q8 ? kGroup : 16); n++)
        group[2 + n] = static_cast<unsigned char>(is_q8 ? code(n) : code(n) + 16 * code(n + 16));
}

float largest_code(const StoredRow &row) {
    constexpr std::array<float, 4> kOfFormats{0, 6, 127, 8};
    return row.format == HALATION_FORMAT_NONE ? static_cast<float>(largest_finite(row.type))
                                              : kOfFormats.at(row.format);
}

}  // namespace

void decode(const StoredRow &row, int64_t channels, double *values) {
    if (row.format == HALATION_FORMAT_NONE) load_row(row.bytes, row.type, channels, values);
    for (int64_t d = 0; d < channels && row.format != HALATION_FORMAT_NONE; d++)
        values[d] = unpack(row.bytes, row.format, d);
    for (int64_t block = 0; block < row.blocks; block++) {
        const double scale = load(row.block_scales + block * element_bytes(row.scale_type), row.scale_type);
        for (int64_t d = block * channels / row.blocks; d < (block + 1) * channels / row.blocks; d++)
            values[d] *= scale;
    }
}

// Scales and quotients are f32 by definition, so that every device stores the same bytes.
void encode(const StoredRow &row, const std::vector<double> &values, float scale) {
    const std::vector<float> given(values.begin(), values.end());
    const auto channels = static_cast<int64_t>(given.size());
    std::vector<float> x = given;
    for (float &channel : x) channel /= scale;
    for (int64_t block = 0; block < row.blocks; block++) {
        const int64_t width = channels / row.blocks;
        unsigned char *place = row.block_scales + block * element_bytes(row.scale_type);
        store(place, row.scale_type,
              std::abs(extreme_of(&given[block * width], width)) / (largest_code(row) * std::abs(scale)));
        const auto rounded = static_cast<float>(load(place, row.scale_type));
        for (int64_t d = block * width; d < (block + 1) * width; d++)
            x[d] = rounded < 0x1p-126F ? 0 : x[d] / rounded;
    }
    for (int64_t d = 0; d < channels; d++) {
        unsigned char *place = row.bytes + row_extent(row.format, d) * element_bytes(row.type);
        if (row.format == HALATION_FORMAT_NONE)
            store(place, row.type, x[d]);
        else if (row.format == HALATION_FORMAT_E2M1 && d % 2 == 0)
            *place = static_cast<unsigned char>(nearest_e2m1(x[d]) + 16 * nearest_e2m1(x[d + 1]));
        else if (row.format != HALATION_FORMAT_E2M1 && d % kGroup == 0)
            pack_group(place, row.format, &x[d]);
    }
}

float largest_of(const StoredRow &row) {
    return largest_code(row) * (row.scale_type == HALATION_F8_E4M3FN ? 448.F : 1.F);
}

}  // namespace halation::reference
