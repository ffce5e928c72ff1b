// Merges split tiles inside the launch that computed them. The warps that hold a tile's pieces divide
// its merge among themselves. A warp waits only so long for the others, which may not even be resident
// yet; if one gives up, the last to arrive merges the whole tile. So no order of blocks can deadlock.
#pragma once
#include "runtime/gpu/device/counter.h"
#include "runtime/gpu/device/job.h"

namespace halation::tile {

struct MergeItem : WorkItem {
    int32_t pieces, first_slot, slot_step, state_row, channel_block;
};

// Each warp has one. `Shape` gives the kernel's kRows, and its merge's kMergeRows and kMergeChannels.
template <class Shape, class Merge, int Warps>
class Splits {
public:
    TILE_DEVICE explicit Splits(const AttentionLaunch &call) : call_(call) {}

    // After the warp has stored its part of a piece.
    TILE_DEVICE void arrive(const Job &job) {
        const Party party(call_, job);
        sync_warp();
        uint32_t before = 0;
        if (lane_index() == 0) {
            fence_device();
            before = uint32_t(party.counter.add_first(1, [&](uint64_t count) {
                return count % kDeparture < party.warps && count / kDeparture <= party.mergers;
            }));
            if (before + 1 == party.finished()) party.counter.clear();
        }
        before = shuffle(before, 0);
        const int slot = job.partial % 2;
        const bool is_last = before % kDeparture + 1 == party.warps;
        states_ |= (kHeld | (is_last ? kLast : 0) | (is_last && before >= kDeparture ? kAbandoned : 0))
                   << (4 * slot);
        const uint32_t parked = ParkedJob(job).word();
        first_ = slot == 0 ? parked : first_;
        second_ = slot == 1 ? parked : second_;
    }

    // After the warp's last item.
    TILE_DEVICE void merge() {
        TILE_UNROLL_BY(1)
        for (int slot = 0; slot < 2; slot++)
            if (const uint32_t state = states_ >> (4 * slot); (state & kHeld) != 0)
                merge(ParkedJob(slot == 0 ? first_ : second_).job(), state);
    }

private:
    // A count is arrivals + kDeparture * departures. Only warps with a part of the merge depart.
    static constexpr uint32_t kDeparture = 1 << 16;
    static constexpr uint32_t kHeld = 1, kLast = 2, kAbandoned = 4;
    static constexpr int kPolls = 400;  // some hundreds of microseconds

    struct Party {
        int32_t first_block;
        Counter counter;
        uint32_t channel_blocks, parts, warps, mergers, rank;

        TILE_DEVICE Party(const AttentionLaunch &call, const Job &job)
            : first_block(block_index() - job.piece * call.gang),
              counter(call.counters + (1 + first_block) * internal::kCounterStride),
              channel_blocks((call.value_dim + Shape::kMergeChannels - 1) / Shape::kMergeChannels),
              parts(channel_blocks *
                    internal::divide_up(minimum(job.q_len * call.group - job.first_row, int(Shape::kRows)),
                                        Shape::kMergeRows)),
              warps(job.pieces * Warps),
              mergers(minimum(parts, warps)),
              rank((Warps > 1 ? warp_index() : 0) * job.pieces + job.piece) {}
        TILE_DEVICE uint32_t finished() const { return warps + kDeparture * mergers; }
    };

    const AttentionLaunch &call_;
    uint32_t first_ = 0, second_ = 0;  // the two slots' jobs, parked
    uint32_t states_ = 0;

    TILE_DEVICE void merge(const Job &job, uint32_t state) const {
        const Party party(call_, job);
        const bool departs = party.rank < party.mergers, merges_all = (state & kAbandoned) != 0;
        if (!departs && !merges_all) return;
        uint32_t complete = state & kLast, before = 0;
        if (lane_index() == 0) {
            for (int poll = 0; complete == 0 && poll < kPolls; poll++) {
                complete = party.counter.read() % kDeparture == party.warps ? 1 : 0;
                if (complete == 0) pause_polling();
            }
            if (complete == 0) {
                before = uint32_t(party.counter.add(kDeparture));
                complete = before % kDeparture == party.warps ? 1 : 0;
            }
            fence_device();
        }
        sync_warp();
        if (shuffle(complete, 0) == 0) return;
        // Nothing below waits for this departure's answer until the merge is done.
        if (lane_index() == 0 && departs && before == 0) before = uint32_t(party.counter.add(kDeparture));

        MergeItem item{job, job.pieces, 2 * party.first_block + 1, 2 * call_.gang, 0, 0};
        item.partial = 2 * party.first_block;
        typename Merge::Rings rings{};
        TILE_UNROLL_BY(1)
        for (uint32_t part = merges_all ? 0 : party.rank; part < party.parts;
             part += merges_all ? 1 : party.warps) {
            item.state_row = int32_t(part / party.channel_blocks) * Shape::kMergeRows;
            item.channel_block = int32_t(part % party.channel_blocks);
            item.first_row = job.first_row + item.state_row;
            Merge::run(call_, item, rings);
        }
        if (lane_index() == 0 && before + kDeparture == party.finished()) party.counter.clear();
    }
};

}  // namespace halation::tile
