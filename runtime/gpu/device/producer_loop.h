// The persistent loop of an attention kernel with a producer warpgroup, whose first warp plans.
#pragma once
#include "runtime/gpu/device/attention_loop.h"

namespace halation::tile {

// Hands jobs from one warp to the others, one at a time.
class Mailbox {
public:
    TILE_DEVICE explicit Mailbox(uint32_t address) : address_(address) {}

    TILE_DEVICE void prepare(int readers) const {
        barrier_init(address_ + kFull, 1);
        barrier_init(address_ + kEmpty, readers);
    }

    TILE_DEVICE void wait_until_wanted() const { barrier_wait(address_ + kEmpty, (count_ + 1) % 2); }
    TILE_DEVICE void post(const Job &job) {
        if (lane_index() < ParkedJob::kWords) store_shared(own_word(), ParkedJob(job).word());
        count_++;
        arrive(kFull);
    }

    // Every reader takes a job, and then asks for the next.
    TILE_DEVICE Job take() {
        barrier_wait(address_ + kFull, count_++ % 2);
        return ParkedJob(lane_index() < ParkedJob::kWords ? load_shared<uint32_t>(own_word()) : 0).job();
    }
    TILE_DEVICE void ask_for_next() const { arrive(kEmpty); }

private:
    static constexpr uint32_t kFull = 64, kEmpty = kFull + 8;
    static_assert(sizeof(Job) <= kFull && kEmpty + 8 <= internal::kLoopSharedBytes);
    uint32_t address_, count_ = 0;

    TILE_DEVICE uint32_t own_word() const { return address_ + 4 * lane_index(); }
    TILE_DEVICE void arrive(uint32_t barrier) const {
        sync_warp();
        if (lane_index() == 0) barrier_arrive(address_ + barrier);
    }
};

template <class Shape>
TILE_DEVICE void plan_jobs(const AttentionLaunch &call, Mailbox &mailbox) {
    Planner<Shape::kRows, Shape::kKeyBlock> planner(call);
    for (bool more = true; more;) {
        mailbox.wait_until_wanted();
        const Job job = planner.next(true, [](uint32_t ticket) { return ticket; });
        mailbox.post(job);
        more = job.pieces != 0;
    }
}

template <class Program>
TILE_DEVICE void produce_jobs(const AttentionLaunch &call, Mailbox &mailbox) {
    // A ticket taken any earlier would go to a block that may not be the next to fall idle.
    constexpr int kStepsToPlanIn = 3;
    typename Program::Rings rings{};
    for (;;) {
        const Job job = mailbox.take();
        if (job.pieces == 0) break;
        bool asked = false;
        const auto ask_if_near_end = [&](int steps_left) {
            if (!asked && steps_left <= kStepsToPlanIn) mailbox.ask_for_next();
            asked |= steps_left <= kStepsToPlanIn;
        };
        ask_if_near_end(job.blocks);
        Program::produce(call, job, rings, ask_if_near_end);
        ask_if_near_end(0);
    }
}

template <class Shape, class Program>
TILE_DEVICE void run_attention_with_producer(const AttentionLaunch &call) {
    Mailbox mailbox(shared_base() + Program::kSharedBytes);
    if (thread_index() == 0) mailbox.prepare(Program::kWarps + Program::kProducerWarps - 1);
    Program::prepare(call);
    sync_block();
    begin_launch(call);
    if (warp_index() < Program::kWarps) {
        Program::begin_consumer();
        compute_jobs<Shape, Program>(call, [&] {
            const Job job = mailbox.take();
            mailbox.ask_for_next();
            return job;
        });
    } else {
        Program::begin_producer();
        if (warp_index() == Program::kWarps)
            plan_jobs<Shape>(call, mailbox);
        else
            produce_jobs<Program>(call, mailbox);
    }
}

}  // namespace halation::tile
