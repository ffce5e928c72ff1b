// A counter in the workspace, which may hold anything when a launch starts. That spares every call a memset.
//
// The word holds the count times f, an odd number that the host drew at random. Whatever else wrote the word,
// it then reads as an impossible count (but for a chance of 2^-32), and whoever meets that starts it again.
// The last user leaves 0 behind, so later launches take the short way. Here warps A and B find garbage, g:
//
//   step                          word after  outcome
//   A adds f, and reads g         g + f       impossible
//   B adds f, and reads g + f     g + 2f      impossible
//   B swaps g + 2f for f          f           B is first: its count is 0
//   A tries to swap g + f for f   f           it fails, but what it saw is now a possible count
//   A adds f again, and reads f   2f          its count is 1
#pragma once
#include "runtime/gpu/device/job.h"

namespace halation::tile {

// A whole warp calls each method, and counts once. Were one lane to loop alone, the compiler could no
// longer prove that the warp is together, and would slow every later shuffle.
class Counter {
public:
    TILE_DEVICE Counter(const AttentionLaunch &call, int32_t index)
        : Counter(call.scramble, call.counters + int64_t{index} * internal::kCounterStride) {}
    TILE_DEVICE Counter(const internal::Scramble &scramble, uint64_t *word)
        : scramble_(scramble), word_(word) {}

    // Returns the count before. `possible(count)` says whether this launch could have reached a count.
    template <class Possible>
    TILE_DEVICE uint32_t add_first(Possible possible) const {
        uint64_t before = 0;
        for (bool adds = true;;) {
            if (adds) before = broadcast(start_adding(1));
            if (const uint64_t count = before * scramble_.inverse;
                count >> 32 == 0 && possible(uint32_t(count)))
                return uint32_t(count);
            const uint64_t left = before + scramble_.factor;
            const uint64_t seen =
                broadcast(lane_index() == 0 ? atomic_compare_exchange(word_, left, scramble_.factor) : 0);
            if (seen == left) return 0;
            adds = seen * scramble_.inverse >> 32 == 0 && possible(uint32_t(seen * scramble_.inverse));
            before = seen - scramble_.factor;
        }
    }

    // The rest are for a warp that has called add_first. Nothing waits for an addition until count_before.
    TILE_DEVICE uint64_t start_adding(uint32_t amount) const {
        return lane_index() == 0 ? atomic_add(word_, amount * scramble_.factor) : 0;
    }
    TILE_DEVICE uint32_t count_before(uint64_t started) const {
        return broadcast(uint32_t(started * scramble_.inverse));
    }
    TILE_DEVICE uint32_t read() const { return count_before(lane_index() == 0 ? atomic_load(word_) : 0); }
    TILE_DEVICE void clear() const {
        if (lane_index() == 0) atomic_store(word_, 0);
    }

private:
    const internal::Scramble &scramble_;
    uint64_t *word_;
};

}  // namespace halation::tile
