// The planner knows causality and windows, but not a variant's condition. This program skips the blocks
// that lie before or after every row's visible keys, as the algorithm computes them.
#pragma once
#include "runtime/gpu/device/job.h"

namespace halation::tile {

// For a schedule that leaves the rows' last keys inline.
struct LastOfItem {
    static TILE_DEVICE int32_t of(const AttentionLaunch & /*call*/, const Job &job) {
        return job.key_end - 1;
    }
};

template <class Program, class FirstVisible, class LastVisible, int KeyBlock>
struct Skipping : Program {
    using Rings = typename Program::Rings;

    static TILE_DEVICE void run(const AttentionLaunch &call, const Job &job, Rings &rings) {
        Program::run(call, shortened(call, job), rings);
    }

    template <class Progress>
    static TILE_DEVICE void produce(const AttentionLaunch &call, const Job &job, Rings &rings,
                                    Progress progress) {
        Program::produce(call, shortened(call, job), rings, progress);
    }

private:
    static TILE_DEVICE Job shortened(const AttentionLaunch &call, Job job) {
        internal::keep_blocks_of(job, FirstVisible::of(call, job), LastVisible::of(call, job), KeyBlock);
        return in_scalar_registers(job);
    }
};

}  // namespace halation::tile
