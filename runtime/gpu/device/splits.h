// The reduction of split-K, inside the launch that computed the pieces. The warps that hold a tile's pieces
// wait for each other, and then divide its merge by their ranks.
//
// Beside another kernel, some of them may not be resident until others leave. CTAs start in order, so the one
// with the tile's last piece says that it has started, and without that word a warp soon gives up. It does so
// anyway after a long wait, so no order of CTAs can deadlock. The warps that arrive after one gave up take
// the merge's parts from a queue, and the last to arrive is always among them.
// A part may then run twice, which stores the same bits.
//
// Pieces that are tickets end at any time. So none of their warps waits, and the last merges the whole tile.
#pragma once
#include "runtime/gpu/device/counter.h"
#include "runtime/gpu/device/loads.h"
#include "runtime/gpu/device/parking.h"

namespace halation::tile {

struct MergeItem : WorkItem {
    int32_t pieces, first_slot, slot_step, state_row, channel_block;
};

// The fields of a job that its merge needs.
struct SplitJob {
    int32_t request, kv_head, first_row, first_token, q_len, partial, piece, pieces;
    uint32_t state = 0;  // what its warp found as it arrived

    static TILE_DEVICE SplitJob of(const Job &job) {
        return {job.request, job.kv_head, job.first_row, job.first_token,
                job.q_len,   job.partial, job.piece,     job.pieces};
    }
};

// One way to cut a tile's merge into parts, each of which one warp runs.
template <class MergeProgram, uint32_t Rows, uint32_t Channels, uint32_t Pieces>
struct MergeShape {
    static TILE_DEVICE uint32_t channel_blocks(const AttentionLaunch &call) {
        return (uint32_t(call.value_dim) + Channels - 1) / Channels;
    }
    static TILE_DEVICE uint32_t parts(const AttentionLaunch &call, uint32_t rows) {
        return channel_blocks(call) * ((rows + Rows - 1) / Rows);
    }
    // How many times a part waits for memory.
    static TILE_DEVICE uint32_t steps(uint32_t pieces) { return (pieces + Pieces - 1) / Pieces; }

    static TILE_DEVICE void run(const AttentionLaunch &call, MergeItem item, uint32_t part) {
        const uint32_t row_block = part / channel_blocks(call);
        item.state_row = int32_t(row_block * Rows);
        item.channel_block = int32_t(part - row_block * channel_blocks(call));
        item.first_row += item.state_row;
        typename MergeProgram::Rings rings{};
        MergeProgram::run(call, item, rings);
    }
};

// The shapes that a kernel has, from one for few pieces to one for many.
template <class... Shapes>
struct MergeShapes {
    struct Choice {
        uint32_t index, parts;
    };

    // The one whose warps wait for memory the fewest times.
    static TILE_DEVICE Choice choose(const AttentionLaunch &call, uint32_t rows, uint32_t pieces,
                                     uint32_t warps) {
        Choice best{};
        uint32_t index = 0, least = UINT32_MAX;
        const auto consider = [&](uint32_t parts, uint32_t steps) {
            if (const uint32_t cost = maximum(parts, warps) * steps; cost < least)
                least = cost, best = {index, parts};
            index++;
        };
        (consider(Shapes::parts(call, rows), Shapes::steps(pieces)), ...);
        return best;
    }

    static TILE_DEVICE void run(uint32_t chosen, const AttentionLaunch &call, const MergeItem &item,
                                uint32_t part) {
        uint32_t index = 0;
        (void)((index++ == chosen && (Shapes::run(call, item, part), true)) || ...);
    }
};

// Each warp has one. `Shape` gives the kernel's kRows, and its MergeShapes as Merges.
template <class Shape, int Warps>
class Splits {
public:
    TILE_DEVICE explicit Splits(const AttentionLaunch &call) : call_(call) {}

    // Before the warp computes a job.
    TILE_DEVICE void begin(const Job &job) const {
        if (job.partial < 0 || job.piece + 1 < job.pieces || are_tickets(call_) || thread_index() != 0)
            return;
        const Party party(call_, SplitJob::of(job));
        atomic_store(party.next_part(), 0);
        atomic_store(party.start_mark(), call_.scramble.factor);
    }

    // After the warp has stored its part of a piece.
    TILE_DEVICE void arrive(const Job &whole) {
        SplitJob job = SplitJob::of(whole);
        const Party party(call_, job);
        sync_warp();
        fence_device();
        const uint32_t before = party.counter.add_first([&](uint32_t count) {
            return count % kDeparture < party.warps && count / kDeparture <= party.warps;
        });
        const bool is_last = before % kDeparture + 1 == party.warps;
        const bool is_abandoned = before >= kDeparture || are_tickets(call_);
        if (is_last && is_abandoned && before / kDeparture == mergers_of(party, choose_merge(job).parts))
            party.clear(call_);
        if (are_tickets(call_) && !is_last) return;
        job.state =
            are_tickets(call_) ? owed_.word() : (is_last ? kLast : 0) | (is_abandoned ? kAbandoned : 0);
        owed_.put(job, are_tickets(call_) ? 0 : job.partial % 2 * kJobLanes);
        if (are_tickets(call_)) postpone(party.base_slot);
    }

    // After the warp's last item.
    TILE_DEVICE void merge() {
        TILE_UNROLL_BY(1)
        while (const uint64_t held = lanes_where(owed_.word() != 0)) {
            const Parking parked = are_tickets(call_) ? take_postponed() : take_slot(held);
            const auto job = parked.get<SplitJob>();
            merge(job, are_tickets(call_) ? kLast | kAbandoned : job.state);
            sync_warp();  // or Ampere's assembler doubts that the lanes are together, in the whole kernel
        }
    }

private:
    // A count is arrivals + kDeparture * departures. Only warps with a part of the merge depart.
    static constexpr uint32_t kDeparture = 1 << 16;
    static constexpr uint32_t kLast = 1, kAbandoned = 2;
    // A poll takes most of a microsecond.
    static constexpr int kPollsForStart = 8, kPolls = 400;

    static TILE_DEVICE bool are_tickets(const AttentionLaunch &call) {
        return Shape::kRows <= internal::kMostNarrowRows && call.deal.own_piece_blocks > 0;
    }

    struct Party {
        // Piece n > 0 is in slot base_slot + n * slot_step.
        int32_t slot_step, base_slot, first_slot;
        uint64_t *words;
        Counter counter;
        uint32_t warps;

        TILE_DEVICE Party(const AttentionLaunch &call, const SplitJob &job)
            : slot_step(are_tickets(call) ? tiles_of<Shape>(call, job.q_len) * call.kv_heads
                                          : 2 * call.deal.gang),
              base_slot((are_tickets(call) ? job.partial : 2 * cta_index()) - job.piece * slot_step),
              first_slot(base_slot + (are_tickets(call) ? 0 : 1)),
              words(call.counters + int64_t{1 + base_slot} * internal::kCounterStride),
              counter(call.scramble, words),
              warps(job.pieces * Warps) {}

        // Holds the scramble's factor once the last piece has started.
        TILE_DEVICE uint64_t *start_mark() const { return words + 1; }
        TILE_DEVICE uint64_t *next_part() const { return words + 2; }

        TILE_DEVICE uint32_t take_part() const {
            return broadcast(lane_index() == 0 ? uint32_t(atomic_add(next_part(), 1)) : 0);
        }
        // The counter and the mark. With tickets, a job is parked in the mark's place.
        TILE_DEVICE void clear(const AttentionLaunch &call) const {
            if (lane_index() < (are_tickets(call) ? 1 : 2)) atomic_store(words + lane_index(), 0);
        }
    };

    TILE_DEVICE auto choose_merge(const SplitJob &job) const {
        const uint32_t rows = minimum(job.q_len * call_.group - job.first_row, int(Shape::kRows));
        return Shape::Merges::choose(call_, rows, job.pieces, job.pieces * Warps);
    }

    TILE_DEVICE uint32_t mergers_of(const Party &party, uint32_t parts) const {
        return are_tickets(call_) ? 0 : minimum(parts, party.warps);
    }

    const AttentionLaunch &call_;
    // The jobs whose merges the warp owes, each slot's in lanes of its own. It is 0 if there are none.
    Parking owed_;
    static constexpr int kJobLanes = 16;
    static_assert(kWordsOf<SplitJob> <= kJobLanes && 2 + kJobLanes <= 2 * internal::kCounterStride);

    // `held` has the lanes that are not zero.
    TILE_DEVICE Parking take_slot(uint64_t held) {
        const int first = held % (1 << kJobLanes) != 0 ? 0 : kJobLanes;
        const Parking taken(shuffle(owed_.word(), first + lane_index() % kJobLanes));
        owed_ = Parking(lane_index() < first + kJobLanes ? 0 : owed_.word());
        return taken;
    }

    // With tickets a warp may owe any number of merges. Each job is parked behind its tile's counter, with
    // the number of the one before it as its state, and every lane of `owed_` has that of the latest.
    // All lanes take part in the accesses, since a branch on the lane costs the kernel registers.
    TILE_DEVICE uint32_t *parking_place(uint32_t counter) const {
        return reinterpret_cast<uint32_t *>(call_.counters + int64_t{counter} * internal::kCounterStride +
                                            1) +
               lane_index() % kJobLanes;
    }

    TILE_DEVICE void postpone(int32_t base_slot) {
        store_global(parking_place(1 + base_slot), shuffle(owed_.word(), lane_index() % kJobLanes));
        owed_ = Parking(1 + base_slot);
    }

    TILE_DEVICE Parking take_postponed() {
        const Parking taken(load_global<uint32_t>(parking_place(owed_.word())));
        owed_ = Parking(taken.get<SplitJob>().state);
        return taken;
    }

    // True if all the party's warps arrived in time.
    TILE_DEVICE bool wait_for(const Party &party) const {
        TILE_UNROLL_BY(1)
        for (int poll = 0; poll < kPolls; poll++) {
            if (party.counter.read() % kDeparture == party.warps) return true;
            if (poll == kPollsForStart &&
                !all_lanes(lane_index() != 0 || atomic_load(party.start_mark()) == call_.scramble.factor))
                break;
            pause_polling();
        }
        return false;
    }

    TILE_DEVICE void merge(const SplitJob &job, uint32_t state) const {
        const Party party(call_, job);
        const auto [shape, parts] = choose_merge(job);
        const uint32_t rank = (Warps > 1 ? warp_index() : 0) * job.pieces + job.piece,
                       mergers = mergers_of(party, parts);
        const bool departs = rank < mergers, is_abandoned = (state & kAbandoned) != 0,
                   is_last = (state & kLast) != 0;
        if (!departs && !(is_abandoned && is_last)) return;
        const bool complete = is_last || wait_for(party);
        uint64_t departure = 0;
        if (!complete) {
            departure = party.counter.start_adding(kDeparture);
            if (party.counter.count_before(departure) % kDeparture != party.warps) return;
        }
        acquire_device();
        sync_warp();
        if (complete && departs) departure = party.counter.start_adding(kDeparture);

        const WorkItem tile{job.request, job.kv_head, job.first_row,  job.first_token, job.q_len, 0, 0, 0, 0,
                            0,           0,           party.base_slot};
        const MergeItem item{tile, job.pieces, party.first_slot, party.slot_step, 0, 0};
        const uint32_t step = are_tickets(call_) ? 1 : party.warps;
        TILE_UNROLL_BY(1)
        for (uint32_t part = are_tickets(call_) ? 0 : rank;; part += step) {
            if (is_abandoned && !are_tickets(call_)) part = party.take_part();
            if (part >= parts) break;
            Shape::Merges::run(shape, call_, item, part);
        }
        if (party.counter.count_before(departure) + kDeparture == party.warps + kDeparture * mergers)
            party.clear(call_);
    }
};

}  // namespace halation::tile
