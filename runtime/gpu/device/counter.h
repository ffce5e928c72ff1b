// A counter in the workspace, which may hold anything when a launch starts.
//
// The word holds the count times a large odd number, so a word that something else wrote reads as an
// impossible count (but for a chance of 2^-33 at worst), and whoever meets it first starts it from 0.
// The last user leaves 0 behind. That spares every call a memset.
#pragma once
#include "generators/backend/device/primitives.h"

namespace halation::tile {

class Counter {
public:
    TILE_DEVICE explicit Counter(uint64_t *word) : word_(word) {}

    // Returns the count before. `possible(count)` says whether this launch could have reached a count.
    template <class Possible>
    TILE_DEVICE uint64_t add_first(uint64_t amount, Possible possible) const {
        const uint64_t step = amount * kScramble;
        uint64_t before = atomic_add(word_, step);
        while (!possible(before * kUnscramble)) {
            const uint64_t seen = atomic_compare_exchange(word_, before + step, step);
            if (seen == before + step) return 0;
            before = possible(seen * kUnscramble) ? atomic_add(word_, step) : seen - step;
        }
        return before * kUnscramble;
    }
    // These two are for a thread that has called add_first.
    TILE_DEVICE uint64_t add(uint64_t amount) const {
        return atomic_add(word_, amount * kScramble) * kUnscramble;
    }
    TILE_DEVICE uint64_t read() const { return atomic_load(word_) * kUnscramble; }
    TILE_DEVICE void clear() const { atomic_store(word_, 0); }

private:
    static constexpr uint64_t kScramble = 0x9E3779B97F4A7C15, kUnscramble = 0xF1DE83E19937733D;
    static_assert(kScramble * kUnscramble == 1);
    uint64_t *word_;
};

}  // namespace halation::tile
