// Lets a CTA plan its first job while the launch before it still runs, by programmatic dependent launch.
// That launch may yet change the lengths, so the plan is made from a copy of them, which is checked once it
// has ended. Lengths and table entries are clamped, so a wrong guess can only prefetch the wrong keys.
#pragma once
#include "runtime/gpu/device/job.h"

namespace halation::tile {

// Each warp has one. The copy lies in the program's shared memory, which is free until the first job.
template <class Program>
class Guess {
public:
    TILE_DEVICE explicit Guess(const AttentionLaunch &call)
        : call_(call),
          open_(kStartsEarly && call.overlaps_previous == 0 && call.lengths.batch <= kMostRequests && call.deal.even_pieces == 0) {
        if (!is_open()) return;
        each_request([&](int32_t index, const Words &now) {
            TILE_UNROLL
            for (int n = 0; n < kWords; n++) store_shared(address(index, n), now.at[n]);
        });
        sync_warp();
    }

    TILE_DEVICE bool is_open() const { return kStartsEarly && open_; }

    TILE_DEVICE internal::Request operator()(int32_t index) const {
        if (!is_open()) return internal::read_request(call_, index);
        Words copied;
        TILE_UNROLL
        for (int n = 0; n < kWords; n++) copied.at[n] = load_shared<uint32_t>(address(index, n));
        return bit_cast<internal::Request>(copied);
    }

    // After the wait for earlier launches. True if the guess was right.
    TILE_DEVICE bool close() {
        acquire_device();
        bool right = true;
        each_request([&](int32_t index, const Words &now) {
            TILE_UNROLL
            for (int n = 0; n < kWords; n++) right &= load_shared<uint32_t>(address(index, n)) == now.at[n];
        });
        Program::kWarps > 1 ? sync_cta() : sync_warp();
        open_ = false;
        return all_lanes(right);
    }

private:
    static constexpr int kWords = sizeof(internal::Request) / 4;
    static constexpr int kRoom = Program::kSharedBytes / Program::kWarps / (4 * kWords);
    // A larger batch runs too long for the head start to matter.
    static constexpr int kMostRequests = kRoom < 256 ? kRoom : 256;
    struct Words {
        uint32_t at[kWords];
    };

    const AttentionLaunch &call_;
    bool open_;
    uint32_t copy_ = shared_base() + (Program::kWarps > 1 ? warp_index() : 0) * kMostRequests * kWords * 4;

    TILE_DEVICE uint32_t address(int32_t index, int word) const {
        return copy_ + 4 * (index * kWords + word);
    }

    template <class Visit>
    TILE_DEVICE void each_request(Visit visit) const {
        // A lane takes neighbours, so that its first load brings the others into the nearest cache.
        const int32_t run = int32_t((uint32_t(call_.lengths.batch) + kWarpSize - 1) / kWarpSize);
        TILE_UNROLL_BY(1)
        for (int32_t n = 0; n < run; n++)
            if (const int32_t index = lane_index() * run + n; index < call_.lengths.batch)
                visit(index, bit_cast<Words>(internal::read_request(call_, index)));
    }
};

}  // namespace halation::tile
