// The two launches of selection. The first scores the keys of some tokens with the generated program, and the
// second chooses each token's highest.
#pragma once
#include "runtime/abi/gpu_launch.h"
#include "runtime/gpu/device/primitives.h"

namespace halation::tile {

using internal::SelectLaunch;
using internal::WorkItem;

struct ScoreItem : WorkItem {
    int32_t score_row;
};

// The tokens' blocks are laid end to end, and each CTA takes an equal share. Scores need no merge.
template <class Program, int KeyBlock>
TILE_DEVICE void score_keys(const SelectLaunch &call) {
    constexpr int kRounds = internal::kTokensAtOnce / kWarpSize;
    // Each lane has a token of each round.
    int32_t blocks[kRounds], before[kRounds], all = 0;
    TILE_UNROLL
    for (int round = 0; round < kRounds; round++) {
        const int32_t row = round * kWarpSize + lane_index();
        const WorkItem item =
            row < call.selected ? candidates_of(call, call.first_selected + row, KeyBlock) : WorkItem{};
        blocks[round] = before[round] = needs_scores(call, item) ? item.blocks : 0;
        const int32_t of_round = scan(before[round]);
        before[round] += all;
        all += of_round;
    }
    const int32_t share = internal::divide_up(all, cta_count()),
                  end = minimum(all, (cta_index() + 1) * share);
    typename Program::Rings rings{};
    for (int32_t position = cta_index() * share; position < end;) {
        int32_t row = 0, start = 0;
        TILE_UNROLL
        for (int round = 0; round < kRounds; round++)
            if (const uint64_t holder =
                    lanes_where(before[round] <= position && position < before[round] + blocks[round]);
                holder != 0) {
                const int lane = int(count_trailing_zeros(holder));
                row = round * kWarpSize + lane;
                start = from_lane(before[round], lane);
            }
        ScoreItem item{candidates_of(call, call.first_selected + row, KeyBlock), row};
        item.first_key += (position - start) * KeyBlock;
        item.blocks = minimum(start + item.blocks, end) - position;
        position += item.blocks;
        Program::run(call, in_scalar_registers(item), rings);
    }
}

// A CTA's choice for one token. It finds the rank of the last key to be chosen a byte at a time, by counting.
// The list is in the order of the keys, and of equal ones the first win.
template <int Warps>
class Choice {
public:
    TILE_DEVICE Choice(const SelectLaunch &call, const WorkItem &item, int32_t row)
        : scores_(static_cast<const uint32_t *>(call.scores.data) + row * call.scores.stride[1]),
          ties_(call.top_k) {
        const int32_t each =
            internal::divide_up(item.key_end - item.key_begin, Warps * kWarpSize) * kWarpSize;
        begin_ = item.key_begin + warp_index() * each;
        end_ = minimum(begin_ + each, item.key_end);
    }

    TILE_DEVICE void find_byte(int shift) {
        sync_cta();
        for (int n = thread_index(); n < kCounts; n += Warps * kWarpSize) store_shared(count_of(n), 0);
        sync_cta();
        for_each_key([&](int32_t /*key*/, uint32_t rank, bool is_own) {
            if (const uint32_t byte = (rank ^ least_) >> shift; is_own && byte < kCounts)
                count_shared(count_of(byte));
        });
        sync_cta();
        // Every warp reads the counts, from the highest byte down.
        uint32_t found = 0;
        int32_t higher = 0, passed = 0;
        TILE_UNROLL
        for (int first = 0; first < kCounts; first += kWarpSize) {
            const uint32_t byte = kCounts - 1 - first - lane_index();
            const auto count = load_shared<int32_t>(count_of(byte));
            int32_t before = count;
            const int32_t all = scan(before);
            if (const uint64_t last =
                    lanes_where(higher + before < ties_ && ties_ <= higher + before + count);
                last != 0) {
                found = from_lane(byte, int(count_trailing_zeros(last)));
                passed = from_lane(higher + before, int(count_trailing_zeros(last)));
            }
            higher += all;
        }
        least_ |= found << shift;
        ties_ -= passed;
    }

    TILE_DEVICE void write(int32_t *chosen) const {
        int32_t higher = 0, equal = 0;
        for_each_key([&](int32_t /*key*/, uint32_t rank, bool is_own) {
            higher += is_own && rank > least_ ? 1 : 0;
            equal += is_own && rank == least_ ? 1 : 0;
        });
        const Vector<int32_t, 2> own{{scan(higher), scan(equal)}};
        const int own_warp = warp_index();
        if (lane_index() == 0) store_shared(count_of(kCounts + 2 * own_warp), own);
        sync_cta();
        higher = equal = 0;
        for (int warp = 0; warp < own_warp; warp++) {
            const auto earlier = load_shared<Vector<int32_t, 2>>(count_of(kCounts + 2 * warp));
            higher += earlier.at[0];
            equal += earlier.at[1];
        }
        for_each_key([&](int32_t key, uint32_t rank, bool is_own) {
            const uint64_t above = lanes_where(is_own && rank > least_),
                           tied = lanes_where(is_own && rank == least_);
            const int32_t ties_before = equal + lanes_before(tied);
            if (is_own && (rank > least_ || (rank == least_ && ties_before < ties_)))
                store_global(chosen + higher + lanes_before(above) + minimum(ties_before, ties_), key);
            higher += int32_t(count_ones(above));
            equal += int32_t(count_ones(tied));
        });
    }

private:
    static constexpr int kCounts = 256;

    const uint32_t *scores_;
    int32_t begin_, end_;  // the warp's keys
    uint32_t least_ = 0;   // the bytes of the rank that are known
    int32_t ties_;         // how many are wanted of the keys whose ranks start with those

    static TILE_DEVICE uint32_t count_of(uint32_t n) { return shared_base() + 4 * n; }

    // The whole warp makes each visit, so some lanes' keys are not its own.
    template <class Visit>
    TILE_DEVICE void for_each_key(Visit visit) const {
        constexpr int kAtOnce = 16;
        TILE_UNROLL_BY(1)
        for (int32_t first = begin_; first < end_; first += kAtOnce * kWarpSize) {
            uint32_t bits[kAtOnce];
            TILE_UNROLL
            for (int n = 0; n < kAtOnce; n++)
                bits[n] =
                    load_global<uint32_t>(scores_ + minimum(first + n * kWarpSize + lane_index(), end_ - 1));
            TILE_UNROLL
            for (int n = 0; n < kAtOnce; n++) {
                const int32_t key = first + n * kWarpSize + lane_index();
                visit(key, internal::rank_of_score(bits[n]), key < end_);
            }
        }
    }
};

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
        for (int shift = 24; shift >= 0; shift -= 8) choice.find_byte(shift);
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
