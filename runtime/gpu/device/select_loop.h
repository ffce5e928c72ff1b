// The two launches of selection. The first scores the keys of some tokens with the generated program, and the
// second chooses each token's highest.
#pragma once
#include "runtime/gpu/device/choice.h"

namespace halation::tile {

struct ScoreItem : WorkItem {
    int32_t score_row;
};

// The tokens' blocks are laid end to end, and each CTA takes an equal share. Scores need no merge.
template <class Program, int KeyBlock>
TILE_DEVICE void score_keys(const SelectLaunch &call) {
    constexpr int kRounds = internal::kTokensAtOnce / kWarpSize;
    // Each lane has a token of each round, and knows where its blocks end among all tokens'.
    int32_t ends[kRounds], all = 0;
    TILE_UNROLL
    for (int round = 0; round < kRounds; round++) {
        const int32_t row = round * kWarpSize + lane_index();
        const WorkItem item =
            row < call.selected ? candidates_of(call, call.first_selected + row, KeyBlock) : WorkItem{};
        const int32_t blocks = needs_scores(call, item) ? item.blocks : 0;
        int32_t before = blocks;
        const int32_t of_round = scan(before);
        ends[round] = all + before + blocks;
        all += of_round;
    }
    const int32_t share = internal::divide_up(all, cta_count()),
                  end = minimum(all, (cta_index() + 1) * share);
    typename Program::Rings rings{};
    for (int32_t position = cta_index() * share; position < end;) {
        // The first token that ends after the position.
        int32_t row = 0, token_end = 0;
        TILE_UNROLL
        for (int round = kRounds - 1; round >= 0; round--)
            if (const uint64_t later = lanes_where(position < ends[round]); later != 0) {
                const int lane = int(count_trailing_zeros(later));
                row = round * kWarpSize + lane;
                token_end = broadcast(from_lane(ends[round], lane));
            }
        ScoreItem item{candidates_of(call, call.first_selected + row, KeyBlock), row};
        item.first_key += (position - (token_end - item.blocks)) * KeyBlock;
        item.blocks = minimum(token_end, end) - position;
        position += item.blocks;
        Program::run(call, in_scalar_registers(item), rings);
    }
}

template <int Warps>
TILE_DEVICE void choose_keys(const SelectLaunch &call) {
    for (int32_t row = cta_index(); row < call.selected; row += cta_count()) {
        const int32_t token = call.first_selected + row;
        const WorkItem item = candidates_of(call, token, 1);
        int32_t *chosen = static_cast<int32_t *>(call.chosen.data) + token * call.chosen.stride[1];
        if (!needs_scores(call, item)) {
            for (int32_t n = thread_index(); n < call.top_k; n += Warps * kWarpSize)
                store_global(chosen + n, item.key_begin + n < item.key_end ? item.key_begin + n : -1);
            continue;
        }
        Choice<Warps> choice(call, item, row);
        TILE_UNROLL_BY(1)
        for (int shift = 24; shift >= 0; shift -= 8)
            if (choice.find_byte(shift)) break;
        choice.write(chosen);
    }
}

template <class Program, int KeyBlock>
TILE_DEVICE void run_selection(const SelectLaunch &call) {
    wait_for_earlier_launches();
    allow_next_launch();
    if (call.chooses != 0)
        choose_keys<Program::kWarps>(call);
    else
        score_keys<Program, KeyBlock>(call);
}

}  // namespace halation::tile
