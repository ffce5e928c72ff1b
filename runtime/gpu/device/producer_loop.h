// The persistent loop of a warp-specialized attention kernel. The first warp of its producer warpgroup plans.
#pragma once
#include "runtime/gpu/device/attention_loop.h"

namespace halation::tile {

// Hands jobs from one warp to the others. With two slots, the producers can be a job ahead.
// The lane that arrives at a barrier makes all the accesses, so that compute-sanitizer sees them ordered.
template <class Job>
class Mailbox {
public:
    TILE_DEVICE explicit Mailbox(uint32_t address) : address_(address) {}

    TILE_DEVICE void prepare(int readers, int askers) const {
        for (uint32_t slot = 0; slot < 2; slot++) {
            barrier_init(address_ + kFull + 8 * slot, 1);
            barrier_init(address_ + kEmpty + 8 * slot, readers);
        }
        barrier_init(address_ + kWanted, askers);
    }

    TILE_DEVICE void wait_until_wanted() const {
        barrier_wait(address_ + kWanted, (count_ + 1) % 2);
        barrier_wait(of_slot(kEmpty), (count_ / 2 + 1) % 2);
    }
    TILE_DEVICE void post(const Job &job) {
        if (lane_index() == 0) {
            const auto words = bit_cast<Words>(job);
            TILE_UNROLL
            for (uint32_t n = 0; n < kPairs; n++) store_shared(slot() + 8 * n, words.at[n]);
            barrier_arrive(of_slot(kFull));
        }
        count_++;
    }

    TILE_DEVICE Job take() {
        barrier_wait(of_slot(kFull), count_ / 2 % 2);
        Words words{};
        if (lane_index() == 0) {
            TILE_UNROLL
            for (uint32_t n = 0; n < kPairs; n++) words.at[n] = load_shared<uint64_t>(slot() + 8 * n);
            barrier_arrive(of_slot(kEmpty));
        }
        count_++;
        TILE_UNROLL
        for (uint64_t &pair : words.at) pair = broadcast(pair);
        return bit_cast<Job>(words);
    }
    TILE_DEVICE void ask_for_next() const {
        if (lane_index() == 0) barrier_arrive(address_ + kWanted);
    }

private:
    static constexpr uint32_t kSlot = 64, kFull = 2 * kSlot, kEmpty = kFull + 16, kWanted = kEmpty + 16;
    static_assert(sizeof(Job) <= kSlot && kWanted + 8 <= internal::kLoopSharedBytes);
    static constexpr uint32_t kPairs = sizeof(Job) / 8;
    struct Words {
        uint64_t at[kPairs];
    };
    uint32_t address_, count_ = 0;

    TILE_DEVICE uint32_t of_slot(uint32_t barriers) const { return address_ + barriers + count_ % 2 * 8; }
    TILE_DEVICE uint32_t slot() const { return address_ + count_ % 2 * kSlot; }
};

TILE_DEVICE bool reads_lengths(const internal::Lengths &lengths) {
    return lengths.q_indptr || lengths.q_positions || lengths.kv_lens || lengths.kv_indptr;
}

template <class Shape>
TILE_DEVICE void plan_jobs(const AttentionLaunch &call, Mailbox<typename Shape::Job> &mailbox) {
    Planner<Shape> planner(call);
    // If the shapes say everything, the first job need not wait for the launch before this one.
    bool began = Shape::kTakesLists || Shape::kHasBounds || Shape::kScreens || reads_lengths(call.lengths);
    if (began) begin_launch(call);
    planner.start();
    for (bool more = true; more; began = true) {
        mailbox.wait_until_wanted();
        const auto job = planner.next(true, [](uint32_t ticket) { return ticket; });
        mailbox.post(job);
        if (!began) begin_launch(call);
        more = job.pieces != 0;
    }
}

template <class Program, class Job>
TILE_DEVICE void produce_jobs(const AttentionLaunch &call, Mailbox<Job> &mailbox) {
    // A ticket taken any earlier would go to a CTA that may not be the next to fall idle.
    constexpr int kStepsToPlanIn = 3;
    typename Program::Rings rings{};
    begin_launch(call);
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
        // Otherwise the assembler doubts that the lanes are together, and writes every shuffle twice.
        sync_warp();
    }
}

template <class Shape, class Program>
TILE_DEVICE void run_attention_with_producer(const AttentionLaunch &call) {
    if (make_block_lists<Shape, Program::kWarps + Program::kProducerWarps>(call)) return;
    Mailbox<typename Shape::Job> mailbox(shared_base() + Program::kSharedBytes);
    if (thread_index() == 0)
        mailbox.prepare(Program::kWarps + Program::kProducerWarps - 1, Program::kProducerWarps - 1);
    Program::prepare(call);
    sync_cta();
    // Written this way, the computing warps' code comes out first. What lies far from a kernel's start is
    // slow to fetch, and they feel that most.
    if (warp_index() >= Program::kWarps) {
        Program::begin_producer();
        if (warp_index() != Program::kWarps)
            produce_jobs<Program>(call, mailbox);
        else
            plan_jobs<Shape>(call, mailbox);
        return;
    }
    Program::begin_consumer();
    begin_launch(call);
    clear_spare_rows<Program::kWarps>(call);
    compute_jobs<Shape, Program>(call, [&] { return mailbox.take(); });
}

}  // namespace halation::tile
