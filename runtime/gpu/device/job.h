// A work item as it travels between warps.
#pragma once
#include "runtime/abi/gpu_launch.h"
#include "runtime/gpu/device/primitives.h"

namespace halation::tile {

using internal::AttentionLaunch;
using internal::WorkItem;

struct Job : WorkItem {
    int32_t piece, pieces;  // of a split tile. No pieces: there is no more work
};

struct ListJob : Job, internal::ListMarks {};

// What the loops know of a kernel that skips nothing. The generator's shapes derive from it, and add kRows,
// kKeyBlock and Merges. See skipping.h for the rest.
struct DenseShape {
    using Job = tile::Job;
    static constexpr bool kTakesLists = false, kHasBounds = false, kScreens = false;
};

// A Job in one register of a warp: lane n holds word n.
class ParkedJob {
public:
    static constexpr int kWords = sizeof(Job) / 4;

    TILE_DEVICE explicit ParkedJob(uint32_t word = 0) : word_(word) {}
    TILE_DEVICE explicit ParkedJob(const Job &job) : word_(0) {
        const auto words = bit_cast<Words>(job);
        TILE_UNROLL
        for (int n = 0; n < kWords; n++) word_ = lane_index() == n ? words.at[n] : word_;
    }

    TILE_DEVICE uint32_t word() const { return word_; }
    TILE_DEVICE Job job() const {
        Words words;
        TILE_UNROLL
        for (int n = 0; n < kWords; n++) words.at[n] = shuffle(word_, n);
        return bit_cast<Job>(words);
    }

private:
    struct Words {
        uint32_t at[kWords];
    };
    uint32_t word_;
};

}  // namespace halation::tile
