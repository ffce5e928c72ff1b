// The planner knows causality and windows, but not a variant's condition. This program skips the blocks
// that lie before every row's first visible key, as the algorithm computes it.
#pragma once
#include "runtime/gpu/device/job.h"

namespace halation::tile {

template <class Program, class FirstVisible, int KeyBlock>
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
        const int32_t hidden_keys = maximum(FirstVisible::of(call, job), job.first_key) - job.first_key;
        const int32_t skipped = minimum(hidden_keys / KeyBlock, job.blocks);
        job.first_key += skipped * KeyBlock;
        job.blocks -= skipped;
        return in_scalar_registers(job);
    }
};

}  // namespace halation::tile
