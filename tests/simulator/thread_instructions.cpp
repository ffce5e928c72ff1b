// Indices, exchanges between lanes, and the barriers that are not in shared memory.
#include <string_view>

#include "tests/simulator/instructions.h"
#include "tests/simulator/machine.h"

namespace halation::simulator {
namespace {

struct Shuffle {
    uint32_t value;
    int source;
    uint32_t result;
};

void exchange(Team &warp) {
    for (int lane = 0; lane < warp.size; lane++) {
        auto &shuffle = operands_of<Shuffle>(warp, lane);
        shuffle.result = operands_of<Shuffle>(warp, shuffle.source & (warp.size - 1)).value;
    }
}

void take_ballot(Team &warp) {
    uint64_t ballot = 0;
    for (int lane = 0; lane < warp.size; lane++) ballot |= operands_of<uint64_t>(warp, lane) << lane;
    for (int lane = 0; lane < warp.size; lane++) operands_of<uint64_t>(warp, lane) = ballot;
}

void order_lanes(Team &warp) {
    Arrivals arrivals;
    for (int lane = 0; lane < warp.size; lane++) arrivals.add(warp.lanes[lane].view);
    const SharedClock all = arrivals.take();
    for (int lane = 0; lane < warp.size; lane++) warp.lanes[lane].view.known = all;
}

void release(NamedBarrier &barrier) {
    const SharedClock all = barrier.arrivals.take();
    for (Lane *lane : barrier.waiters) {
        lane->view.known = all;
        if (lane->warp->banks) lane->warp->banks->settle();
        if (lane != running_lane) wake(*lane);
    }
    barrier.waiters.clear();
    barrier.arrived = 0;
    barrier.arrived_warps = 0;
}

// The lanes of a warp come together first, so that none arrives twice before another has arrived once.
void arrive_at_named(int id, int threads, bool waits) {
    Lane &lane = *running_lane;
    Cta &cta = *lane.cta;
    if (id < 1 || id > 15 || threads <= 0 || threads % lane.warp->size != 0)
        fault("there is no named barrier ", id, " for ", threads, " threads");
    join(*lane.warp, "a named barrier", nullptr, [](Team &) {});
    NamedBarrier &barrier = cta.named_barriers[size_t(id)];
    if (barrier.arrived > 0 && barrier.expected != threads)
        fault("named barrier ", id, " is used for ", barrier.expected, " and for ", threads,
              " threads at once");
    const uint32_t warp_bit = lane.index == 0 ? 1U << (lane.thread / lane.warp->size) : 0;
    if ((barrier.arrived_warps & warp_bit) != 0) fault("a warp arrives twice at named barrier ", id);
    barrier.arrived_warps |= warp_bit;
    barrier.expected = threads;
    barrier.arrivals.add(lane.view);
    if (waits) barrier.waiters.push_back(&lane);
    if (++barrier.arrived == threads)
        release(barrier);
    else if (waits)
        wait_at("named barrier", id);
}

}  // namespace

void release_cta_barrier_if_full(Cta &cta) {
    NamedBarrier &barrier = cta.named_barriers[0];
    if (barrier.arrived > 0 && barrier.arrived == cta.running_threads) release(barrier);
}

namespace instructions {

void check_launch(int threads, uint32_t argument_bytes) {
    const Launch &launch = running_lane->cta->launch;
    if (threads != launch.code.threads || argument_bytes != launch.argument_bytes)
        fault("it takes ", threads, " threads and ", argument_bytes, " bytes of arguments, but was given ",
              launch.code.threads, " and ", launch.argument_bytes);
}

void check_uniform(const void *value, uint32_t bytes) {
    std::string_view own(static_cast<const char *>(value), bytes);
    join(*running_lane->warp, "a claim that lanes agree", &own, [](Team &warp) {
        for (int lane = 1; lane < warp.size; lane++)
            if (operands_of<std::string_view>(warp, lane) != operands_of<std::string_view>(warp, 0))
                fault("divergence: lanes 0 and ", lane, " disagree on a value that must be uniform");
    });
}

int common::thread_index() { return running_lane->thread; }
int common::cta_index() { return running_lane->cta->index; }
int common::cta_count() { return running_lane->cta->launch.ctas; }

uint32_t common::shuffle(uint32_t x, int lane) {
    Shuffle operands{x, lane, 0};
    join(*running_lane->warp, "a shuffle", &operands, exchange);
    return operands.result;
}

uint32_t common::shuffle_xor(uint32_t x, int mask) { return shuffle(x, running_lane->index ^ mask); }

uint32_t common::uniform(uint32_t x) {
    check_uniform(&x, sizeof x);
    return x;
}

uint64_t common::lanes_where(bool condition) {
    uint64_t ballot = condition ? 1 : 0;
    join(*running_lane->warp, "a ballot", &ballot, take_ballot);
    return ballot;
}

void common::sync_warp() { join(*running_lane->warp, "sync_warp", nullptr, order_lanes); }

void common::sync_cta() {
    Lane &lane = *running_lane;
    NamedBarrier &barrier = lane.cta->named_barriers[0];
    barrier.arrivals.add(lane.view);
    barrier.waiters.push_back(&lane);
    if (++barrier.arrived == lane.cta->running_threads)
        release(barrier);
    else
        wait_at("sync_cta");
}

void nvidia::sync_named(int id, int threads) { arrive_at_named(id, threads, true); }
void nvidia::arrive_named(int id, int threads) { arrive_at_named(id, threads, false); }

}  // namespace instructions
}  // namespace halation::simulator
