// The persistent loop of an attention kernel. The generator prints `Program` and `Shape`.
#pragma once
#include "runtime/gpu/device/block_lists.h"
#include "runtime/gpu/device/planner.h"
#include "runtime/gpu/device/spare_rows.h"
#include "runtime/gpu/device/splits.h"

namespace halation::tile {

TILE_DEVICE void begin_launch(const AttentionLaunch &call) {
    if (call.overlaps_previous == 0) wait_for_earlier_launches();
    allow_next_launch();
}

// What follows this launch counts on everything before it having ended, too. One CTA sees to that, and the
// others make room for those that have yet to start.
TILE_DEVICE void end_launch(const AttentionLaunch &call) {
    if (call.overlaps_previous != 0 && cta_index() == cta_count() - 1) wait_for_earlier_launches();
}

// Computes the jobs that `next` gives, and merges those that were split.
template <class Shape, class Program, class Next>
TILE_DEVICE void compute_jobs(const AttentionLaunch &call, Next next) {
    Splits<Shape, Program::kWarps> splits(call);
    typename Program::Rings rings{};
    for (;;) {
        const auto job = in_scalar_registers(next());
        if (job.pieces == 0) break;
        splits.begin(job);
        Program::run(call, job, rings);
        if (job.partial >= 0) splits.arrive(job);
    }
    splits.merge();
    end_launch(call);
}

// All warps plan alike, and copy for themselves.
template <class Shape, class Program>
TILE_DEVICE void run_attention(const AttentionLaunch &call) {
    if (make_block_lists<Shape, Program::kWarps>(call)) return;
    begin_launch(call);
    clear_spare_rows<Program::kWarps>(call);
    Planner<Shape> planner(call);
    const auto share_ticket = [](uint32_t ticket) {
        if (Program::kWarps == 1) return ticket;
        const uint32_t place = shared_base() + Program::kSharedBytes;
        if (thread_index() == 0) store_shared(place, ticket);
        sync_cta();
        ticket = load_shared<uint32_t>(place);
        sync_cta();
        return uniform(ticket);
    };
    planner.start();
    compute_jobs<Shape, Program>(
        call, [&] { return planner.next(Program::kWarps == 1 || warp_index() == 0, share_ticket); });
}

}  // namespace halation::tile
