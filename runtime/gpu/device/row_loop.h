// The loops of the kernels whose work item is one warp on one head of one token.
#pragma once
#include "runtime/abi/gpu_launch.h"
#include "runtime/gpu/device/primitives.h"

namespace halation::tile {

struct RowItem {
    int32_t token, head, channel_block, writes_lse;
};

template <class Run>
TILE_DEVICE void for_each_row(int32_t tokens, int32_t heads, Run run) {
    wait_for_earlier_launches();
    allow_next_launch();
    for (int32_t row = cta_index() * internal::kIndependentWarps + warp_index(); row < tokens * heads;
         row += cta_count() * internal::kIndependentWarps) {
        const int32_t token = divide_natural(row, heads);
        run(RowItem{token, row - token * heads, 0, 0});
    }
}

template <class Program, int Channels>
TILE_DEVICE void run_merge_states(const internal::MergeCall &call) {
    typename Program::Rings rings{};
    // An lse that replaces a state's is written by one more pass, past the last channel.
    const int32_t passes = internal::divide_up(call.value_dim, Channels) + call.lse_in_place;
    for_each_row(call.tokens, call.heads, [&](RowItem item) {
        TILE_UNROLL_BY(1)
        for (; item.channel_block < passes; item.channel_block++) {
            item.writes_lse = call.has_lse != 0 && item.channel_block == passes - 1;
            sync_warp();
            Program::run(call, item, rings);
        }
    });
}

template <class Program>
TILE_DEVICE void run_append(const internal::AppendCall &call) {
    typename Program::Rings rings{};
    for_each_row(call.tokens, call.kv_heads, [&](const RowItem &item) { Program::run(call, item, rings); });
}

template <class Scales, class Codes>
TILE_DEVICE void run_append_sides(const internal::AppendSides &sides) {
    typename Scales::Rings scale_rings{};
    typename Codes::Rings code_rings{};
    for_each_row(sides.keys.tokens, sides.keys.kv_heads, [&](const RowItem &item) {
        const auto write = [&](const internal::AppendCall &side) {
            if (side.key_dim == 0) return;
            if (side.compute_scales != 0 || side.k_format.scale_type != 0)
                Scales::run(side, item, scale_rings);
            // Each lane then reads what another wrote.
            sync_warp();
            Codes::run(side, item, code_rings);
        };
        write(sides.keys);
        write(sides.values);
    });
}

template <class Program>
TILE_DEVICE void run_conversion(const internal::ConvertCall &call) {
    typename Program::Rings rings{};
    for_each_row(call.tokens, call.heads, [&](const RowItem &item) { Program::run(call, item, rings); });
}

}  // namespace halation::tile
