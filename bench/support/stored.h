// How K or V is stored, for the benchmark and the tests. For MLA they are the latent and the rope.
#pragma once
#include "bench/support/tensors.h"

namespace halation::support::stored {

struct Stored {
    int32_t type = HALATION_DTYPE_NONE, format = HALATION_FORMAT_NONE;
    int32_t scale_type = HALATION_DTYPE_NONE;
    int64_t block = 0;  // the channels that share a block scale

    bool is_quantized() const { return element_bytes(type) == 1; }
    bool is_plain() const { return format == HALATION_FORMAT_NONE && block == 0; }
    // With their block scales.
    int64_t bytes_of(int64_t channels) const {
        return row_extent(format, channels) * element_bytes(type) +
               (block > 0 ? channels / block * element_bytes(scale_type) : 0);
    }
};

constexpr Stored kQ8{HALATION_U8, HALATION_FORMAT_Q8_0}, kQ4{HALATION_U8, HALATION_FORMAT_Q4_0};
constexpr Stored kNvfp4Rows{HALATION_U8, HALATION_FORMAT_E2M1, HALATION_F8_E4M3FN, 16};
constexpr Stored kMxfp4Rows{HALATION_U8, HALATION_FORMAT_E2M1, HALATION_F8_E8M0, 32};
constexpr Stored kE4m3By128{HALATION_F8_E4M3FN, HALATION_FORMAT_NONE, HALATION_F32, 128};
constexpr Stored kE4m3By64{HALATION_F8_E4M3FN, HALATION_FORMAT_NONE, HALATION_F8_E8M0, 64};

}  // namespace halation::support::stored
