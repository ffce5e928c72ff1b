// How a call's K or V is stored. Plain data, as the rest of a call is.
#pragma once
#include <stdint.h>

namespace halation::internal {

// Each has one definition in generators/algorithm/formats.
enum class Storage : int32_t { bf16, f16, f32, fp8, scaled_e4m3, e2m1, q8_0, q4_0 };
constexpr int kStorages = 8;

// So many channels take so many bytes.
struct Packing {
    int32_t channels, bytes;
};

constexpr Packing packing_of(Storage storage) {
    switch (storage) {
        case Storage::bf16:
        case Storage::f16:
            return {1, 2};
        case Storage::f32:
            return {1, 4};
        case Storage::e2m1:
            return {2, 1};
        case Storage::q8_0:
            return {32, 34};
        case Storage::q4_0:
            return {32, 18};
        default:
            return {1, 1};
    }
}

// True if it is of fewer than 16 bits, and so goes with k_scale or v_scale.
constexpr bool is_quantized(Storage storage) { return storage >= Storage::fp8; }

constexpr bool takes_block_scales(Storage storage) {
    return storage == Storage::scaled_e4m3 || storage == Storage::e2m1;
}

constexpr int32_t kLeastBlockChannels = 16;
// A channel's block is channel * Format::per_block >> kBlockShift.
constexpr int32_t kBlockShift = 20;

struct Format {
    int32_t type;  // a halation_dtype
    Storage storage;
    int32_t scale_type;  // the halation_dtype of its block scales, if it has them
    int32_t blocks, block_channels, per_block;
    // For Storage::fp8: e4m3fn is (3, 7, 448), e4m3fnuz (3, 8, 240) and e5m2 (2, 15, 57344). The others have
    // f16's bias, so that nothing is made up for in their scale.
    int32_t fp8_fraction_bits, fp8_bias;
    float fp8_largest;
    int32_t fp8_nan_mask, fp8_nan_code;  // a byte is not finite if its bits under the mask are the code

    bool has_block_scales() const { return scale_type != 0; }
    // Of a number of channels that it packs whole.
    int32_t bytes_of(int32_t channels) const {
        return channels / packing_of(storage).channels * packing_of(storage).bytes;
    }
};

}  // namespace halation::internal
