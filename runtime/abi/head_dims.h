// The limits on head dimensions, which validation and the generators share.
#pragma once
#include <cstdint>

namespace halation::internal {

// MLA's latent is a multiple of the rope's width too.
constexpr int32_t kRopeDim = 64;
constexpr int32_t kMaxValueDim = 512;  // and MLA's widest latent
// A key may be a latent and its rope. So may a result, with rope_is_value.
constexpr int32_t kMaxKeyDim = kMaxValueDim + kRopeDim;

// The limits of selection.
constexpr int32_t kMaxIndexHeads = 64, kMaxIndexDim = 128, kMaxTopK = 4096;

// CPU attention kernels and all appends that the kernel list gives 512 channels take the widest keys too.
// cmake/omitted_kernels.cmake says the same of those that are not built.
constexpr int32_t widest_key_for(int32_t listed) { return listed == kMaxValueDim ? kMaxKeyDim : listed; }

}  // namespace halation::internal
