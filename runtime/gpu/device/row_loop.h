// The loops of the kernels whose work item is one warp on one head of one token.
#pragma once
#include "generators/backend/device/primitives.h"
#include "runtime/gpu/launch.h"

namespace halation::tile {

struct RowItem {
    int32_t token, head, channel_block;
};

template <class Program, class Call>
TILE_DEVICE void run_rows(const Call &call, int32_t heads, int32_t channel_blocks) {
    wait_for_earlier_launches();
    allow_next_launch();
    typename Program::Rings rings{};
    const int64_t per_token = int64_t{heads} * channel_blocks,
                  stride = int64_t{block_count()} * internal::kIndependentWarps;
    for (int64_t n = block_index() * internal::kIndependentWarps + warp_index(); n < per_token * call.tokens;
         n += stride) {
        const int64_t token = n / per_token, rest = n - token * per_token;
        Program::run(call,
                     RowItem{int32_t(token), int32_t(rest / channel_blocks), int32_t(rest % channel_blocks)},
                     rings);
    }
}

template <class Program, int Channels>
TILE_DEVICE void run_merge_states(const internal::MergeCall &call) {
    run_rows<Program>(call, call.heads, internal::divide_up(call.value_dim, Channels));
}

template <class Program>
TILE_DEVICE void run_append(const internal::AppendCall &call) {
    run_rows<Program>(call, call.kv_heads, 1);
}

}  // namespace halation::tile
