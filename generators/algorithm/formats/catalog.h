// The format of each Storage of runtime/abi/format.h, and the choice among them at run time.
#pragma once
#include "generators/algorithm/formats/fp8.h"

namespace halation::algorithm {

// The fields of one of a call's Formats.
struct FormatInputs {
    Param<int> storage, scale_type, blocks, block_channels, per_block;
    Fp8Kind fp8;

    explicit FormatInputs(const std::string &field);
    // Halide wants one Param for each name. The last is the side that a CPU's launcher has in hand.
    static const FormatInputs &of_keys(), &of_values(), &of_source();

    Expr has_block_scales() const { return scale_type != 0; }
    Expr block_of(const Expr &channel) const {
        return min(channel * per_block >> internal::kBlockShift, blocks - 1);
    }
};

constexpr std::array kStorageNames{"bf16", "f16", "f32", "fp8", "scaled_e4m3", "e2m1", "q8_0", "q4_0"};
static_assert(kStorageNames.size() == internal::kStorages);

// Without any block scales.
CacheFormat elements_of(internal::Storage storage, const FormatInputs &given);
// Of a halation_dtype that block scales may have.
CacheFormat scale_format_of(int32_t type);

// Whichever of them the call has, as bytes. Its `channels` and `words` mean nothing.
CacheFormat any_scale_format(const FormatInputs &given);
// The same. `scale_of` gives a channel's block scale, or 1 if the call has none.
CacheFormat any_format(const FormatInputs &given, const Row &scale_of);
// The same for a side that has 16 bits.
CacheFormat any_half_format(const FormatInputs &given);

}  // namespace halation::algorithm
