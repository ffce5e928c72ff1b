// Packed rows and block scales, from their definitions in docs/formats.md.
#pragma once
#include <cstdint>
#include <vector>

namespace halation::reference {

// One token's channels in one head, on the host.
struct StoredRow {
    unsigned char *bytes;
    int32_t type, format;
    unsigned char *block_scales = nullptr;
    int32_t scale_type = 0;
    int64_t blocks = 0;
};

// The channels times their block scales.
void decode(const StoredRow &row, int64_t channels, double *values);
// Writes the channels over `scale`, and any block scales.
void encode(const StoredRow &row, const std::vector<double> &values, float scale);
// The magnitude to which compute_scales brings its largest channel.
float largest_of(const StoredRow &row);

}  // namespace halation::reference
