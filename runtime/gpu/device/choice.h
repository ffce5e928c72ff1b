// Radix selection: a CTA's choice of one token's highest scores. It finds the rank of the last key to be
// chosen a byte at a time, by counting. The list is in the order of the keys, and of equal ones the first
// win.
#pragma once
#include "runtime/abi/gpu_launch.h"
#include "runtime/gpu/device/primitives.h"

namespace halation::tile {

using internal::SelectLaunch;
using internal::WorkItem;

template <int Warps>
class Choice {
public:
    TILE_DEVICE Choice(const SelectLaunch &call, const WorkItem &item, int32_t row)
        : scores_(static_cast<const uint32_t *>(call.scores.data) + row * call.scores.stride[1]),
          key_begin_(item.key_begin),
          ties_(call.top_k) {
        const int32_t first = item.key_begin / kRun * kRun,
                      each = internal::divide_up(item.key_end - first, Warps * kRun) * kRun;
        begin_ = first + warp_index() * each;
        end_ = minimum(begin_ + each, item.key_end);
    }

    // True if the lower bytes do not matter, since every key whose rank starts so is wanted.
    TILE_DEVICE bool find_byte(int shift) {
        sync_cta();
        for (int n = thread_index(); n <= kCounts; n += Warps * kWarpSize) store_shared(count_of(n), 0);
        sync_cta();
        // A count for all the other keys is quicker than a branch around them.
        for_each_run([&](const Run &run) {
            TILE_UNROLL
            for (const uint32_t rank : run.ranks)
                count_shared(count_of(minimum((rank ^ least_) >> shift, uint32_t{kCounts})));
        });
        sync_cta();
        // Every warp reads the counts, from the highest byte down, with a lane on each few.
        constexpr int kEach = kCounts / kWarpSize;
        const int highest = kCounts - 1 - lane_index() * kEach;
        int32_t counts[kEach], higher = 0;
        TILE_UNROLL
        for (int n = 0; n < kEach; n++) higher += counts[n] = load_shared<int32_t>(count_of(highest - n));
        scan(higher);
        int32_t byte = 0, wanted = 0, count = 0;
        TILE_UNROLL
        for (int n = 0; n < kEach; n++) {
            if (higher < ties_ && ties_ <= higher + counts[n]) {
                byte = highest - n;
                wanted = ties_ - higher;
                count = counts[n];
            }
            higher += counts[n];
        }
        const int holder = int(count_trailing_zeros(lanes_where(wanted > 0)));
        least_ |= uint32_t(from_lane(byte, holder)) << shift;
        ties_ = from_lane(wanted, holder);
        return ties_ == from_lane(count, holder);
    }

    TILE_DEVICE void write(int32_t *chosen) const {
        int32_t higher = 0, equal = 0;
        for_each_run([&](const Run &run) {
            const Marks marks = marks_of(run);
            higher += int32_t(count_ones(marks.above));
            equal += int32_t(count_ones(marks.tied));
        });
        const Vector<int32_t, 2> own{{scan(higher), scan(equal)}};
        const int own_warp = warp_index();
        if (lane_index() == 0) store_shared(sums_of(own_warp), own);
        sync_cta();
        higher = equal = 0;
        for (int warp = 0; warp < own_warp; warp++) {
            const auto earlier = load_shared<Vector<int32_t, 2>>(sums_of(warp));
            higher += earlier.at[0];
            equal += earlier.at[1];
        }
        for_each_run([&](const Run &run) {
            const Marks marks = marks_of(run);
            // One scan serves both counts.
            auto before = int32_t(count_ones(marks.above) | count_ones(marks.tied) << 16);
            const int32_t all = scan(before);
            int32_t ties = equal + (before >> 16), place = higher + (before & 0xffff) + minimum(ties, ties_);
            for (uint32_t left = marks.above | marks.tied; left != 0; left &= left - 1) {
                const int n = int(count_trailing_zeros(left));
                if ((marks.tied >> n & 1) == 0 || ties++ < ties_)
                    store_global(chosen + place++, run.first + n);
            }
            higher += all & 0xffff;
            equal += all >> 16;
        });
    }

private:
    static constexpr int kCounts = 256, kRun = 8;

    // A lane's neighbouring keys. Those that are not the warp's own have the lowest rank.
    struct Run {
        int32_t first;
        uint32_t own;  // a bit for each
        uint32_t ranks[kRun];
    };
    struct Marks {
        uint32_t above, tied;
    };

    const uint32_t *scores_;
    int32_t key_begin_;
    int32_t begin_, end_;  // the warp's runs
    uint32_t least_ = 0;   // the bytes of the rank that are known
    int32_t ties_;         // how many are wanted of the keys whose ranks start with those

    static TILE_DEVICE uint32_t count_of(uint32_t n) { return shared_base() + 4 * n; }
    static TILE_DEVICE uint32_t sums_of(int warp) { return count_of(kCounts + 2 + 2 * warp); }

    TILE_DEVICE Marks marks_of(const Run &run) const {
        Marks marks{};
        TILE_UNROLL
        for (int n = 0; n < kRun; n++) {
            marks.above |= run.ranks[n] > least_ ? 1U << n : 0;
            marks.tied |= run.ranks[n] == least_ ? 1U << n : 0;
        }
        return {marks.above, marks.tied & run.own};
    }

    // The whole warp makes each visit.
    template <class Visit>
    TILE_DEVICE void for_each_run(Visit visit) const {
        constexpr int kAtOnce = 8, kStep = kWarpSize * kRun;
        TILE_UNROLL_BY(1)
        for (int32_t start = begin_; start < end_; start += kAtOnce * kStep) {
            const int32_t first = start + lane_index() * kRun;
            Vector<uint32_t, 4> bits[kAtOnce][kRun / 4];
            TILE_UNROLL
            for (int n = 0; n < kAtOnce * kRun; n += 4)
                bits[n / kRun][n % kRun / 4] = load_global<Vector<uint32_t, 4>>(
                    scores_ + minimum(first + n / kRun * kStep, (end_ - 1) & -kRun) + n % kRun);
            TILE_UNROLL
            for (int n = 0; n < kAtOnce; n++) {
                Run run{first + n * kStep, (1U << kRun) - 1, {}};
                TILE_UNROLL
                for (int m = 0; m < kRun; m++)
                    run.ranks[m] = internal::rank_of_score(bits[n][m / 4].at[m % 4]);
                if (run.first < key_begin_ || run.first + kRun > end_) {
                    run.own = (1U << internal::clamped(end_ - run.first, 0, kRun)) - 1;
                    run.own &= ~0U << maximum(key_begin_ - run.first, 0);
                    TILE_UNROLL
                    for (int m = 0; m < kRun; m++) run.ranks[m] = (run.own >> m & 1) != 0 ? run.ranks[m] : 0;
                }
                visit(run);
            }
        }
    }
};

}  // namespace halation::tile
