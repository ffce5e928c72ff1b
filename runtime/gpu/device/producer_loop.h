// The persistent loop of an attention kernel with a producer warpgroup, whose first warp also plans.
#pragma once
#include "runtime/gpu/device/attention_loop.h"

namespace halation::tile {

// Hands jobs from one warp to the others, through two slots of shared memory.
class Mailbox {
public:
    TILE_DEVICE explicit Mailbox(uint32_t address) : address_(address) {}

    TILE_DEVICE void prepare(int readers) const {
        for (uint32_t slot = 0; slot < 2; slot++) {
            barrier_init(address_ + kFull + 8 * slot, 1);
            barrier_init(address_ + kEmpty + 8 * slot, readers);
        }
    }

    TILE_DEVICE void post(const Job &job) {
        barrier_wait(barrier(kEmpty), (count_ / 2 + 1) % 2);
        if (lane_index() < ParkedJob::kWords) store_shared(own_word(), ParkedJob(job).word());
        pass(kFull);
    }

    TILE_DEVICE Job take() {
        barrier_wait(barrier(kFull), count_ / 2 % 2);
        const ParkedJob parked(lane_index() < ParkedJob::kWords ? load_shared<uint32_t>(own_word()) : 0);
        pass(kEmpty);
        return parked.job();
    }

private:
    static constexpr uint32_t kSlotBytes = 64, kFull = 2 * kSlotBytes, kEmpty = kFull + 16;
    static_assert(sizeof(Job) <= kSlotBytes && kEmpty + 16 <= internal::kLoopSharedBytes);
    uint32_t address_, count_ = 0;

    TILE_DEVICE uint32_t barrier(uint32_t kind) const { return address_ + kind + count_ % 2 * 8; }
    TILE_DEVICE uint32_t own_word() const { return address_ + count_ % 2 * kSlotBytes + 4 * lane_index(); }
    TILE_DEVICE void pass(uint32_t kind) {
        sync_warp();
        if (lane_index() == 0) barrier_arrive(barrier(kind));
        count_++;
    }
};

template <class Shape, class Program>
TILE_DEVICE void run_attention_with_producer(const AttentionLaunch &call) {
    Mailbox mailbox(shared_base() + Program::kSharedBytes);
    if (thread_index() == 0) mailbox.prepare(Program::kWarps + Program::kProducerWarps - 1);
    Program::prepare(call);
    sync_block();
    begin_launch(call);
    if (warp_index() < Program::kWarps) {
        Program::begin_consumer();
        compute_jobs<Shape, Program>(call, [&] { return mailbox.take(); });
    } else {
        Program::begin_producer();
        Planner<Shape::kRows, Shape::kKeyBlock> planner(call);
        typename Program::Rings rings{};
        for (;;) {
            Job job;
            if (warp_index() == Program::kWarps) {
                job = planner.next(true, [](uint32_t ticket) { return ticket; });
                mailbox.post(job);
            } else {
                job = mailbox.take();
            }
            if (job.pieces == 0) break;
            Program::produce(call, job, rings);
        }
    }
}

}  // namespace halation::tile
