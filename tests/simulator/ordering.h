// Which accesses to shared memory are ordered before which, by vector clocks. It does not matter in what
// order the simulator happened to run them.
#pragma once
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace halation::simulator {

// An agent is whatever makes accesses in sequence. Agent 0 makes none.
constexpr uint32_t kMostBarriers = 64;
constexpr uint32_t kFirstBulkAgent = 1;                                   // bulk copies, by mbarrier
constexpr uint32_t kFirstTrackedAgent = kFirstBulkAgent + kMostBarriers;  // copies that an mbarrier tracks
constexpr uint32_t kFirstWarpgroupAgent = kFirstTrackedAgent + kMostBarriers;  // wgmma
constexpr uint32_t kFirstWarpAgent = kFirstWarpgroupAgent + 8;                 // ldmatrix
constexpr uint32_t kFirstThreadAgent = kFirstWarpAgent + 32;

struct Stamp {
    uint32_t agent, time;
};
std::string describe_agent(uint32_t agent);

// For each agent, the last time that is known to be past; and the last that is also behind a proxy fence.
struct Clock {
    std::vector<uint32_t> seen, fenced;

    explicit Clock(size_t agents) : seen(agents), fenced(agents) {}
    void join(const Clock &other);
};
// The lanes that pass a barrier together share one.
using SharedClock = std::shared_ptr<const Clock>;

// What one lane knows.
struct Viewpoint {
    SharedClock known;
    Stamp now{};
    uint32_t fenced_time = 0;
    Stamp matrix_loads{};    // its warp's last ldmatrix
    Stamp retired_wgmmas{};  // the last group of its warpgroup that it has waited for

    bool sees(Stamp stamp) const {
        return known->seen[stamp.agent] >= stamp.time || stamp.agent == now.agent ||
               stamp.agent == matrix_loads.agent ||
               (stamp.agent == retired_wgmmas.agent && stamp.time <= retired_wgmmas.time);
    }
    bool sees_fenced(Stamp stamp) const {
        return known->fenced[stamp.agent] >= stamp.time ||
               (stamp.agent == now.agent && stamp.time <= fenced_time);
    }
};

// Collects what the lanes that arrive at a barrier know.
class Arrivals {
public:
    void add(Viewpoint &lane);
    // Adds copies that have landed. Those of the bulk engine need no proxy fence.
    void add(Stamp copies, bool fenced);
    // Starts afresh.
    SharedClock take();

private:
    std::shared_ptr<Clock> sum_;
    SharedClock last_added_;
};

// These remember their last result, since the lanes of a warp nearly always ask for the same.
class Acquirer {
public:
    void acquire(Viewpoint &lane, const SharedClock &released);
    void fence_proxy(Viewpoint &lane);

private:
    SharedClock before_, released_, after_;
    SharedClock before_fence_, after_fence_;
};

}  // namespace halation::simulator
