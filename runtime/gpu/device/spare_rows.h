// Gives the empty result to the tokens that pad a batch: zeros, and an lse of -inf.
#pragma once
#include "runtime/gpu/device/job.h"

namespace halation::tile {

// The first `Warps` warps of every CTA call it once, after the wait for earlier launches.
template <int Warps>
TILE_DEVICE void clear_spare_rows(const AttentionLaunch &call) {
    if (!call.lengths.q_indptr || call.overlaps_previous != 0) return;
    constexpr uint32_t kMinusInfinity = 0xff800000;
    const int32_t heads = call.kv_heads * call.group;
    const int32_t first = internal::first_spare_token(call.lengths) * heads + cta_index() * Warps +
                          (Warps > 1 ? warp_index() : 0);
    TILE_UNROLL_BY(1)
    for (int32_t row = first; row < call.lengths.total_tokens * heads; row += cta_count() * Warps) {
        const int32_t token = call.heads.divide(call.group.divide(row)), head = row - token * heads;
        uint16_t *out =
            static_cast<uint16_t *>(call.out.data) + head * call.out.stride[1] + token * call.out.stride[2];
        TILE_UNROLL_BY(1)
        for (int32_t channel = lane_index(); channel < call.value_dim; channel += kWarpSize)
            store_global(out + channel, uint16_t{0});
        float *lse =
            static_cast<float *>(call.lse.data) + head * call.lse.stride[0] + token * call.lse.stride[1];
        if (call.has_lse != 0 && lane_index() == 0) store_global(lse, kMinusInfinity);
    }
}

}  // namespace halation::tile
