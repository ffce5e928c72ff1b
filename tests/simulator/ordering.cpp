#include "tests/simulator/ordering.h"

#include <algorithm>

namespace halation::simulator {
namespace {

void raise_to(std::vector<uint32_t> &times, const std::vector<uint32_t> &others) {
    for (size_t n = 0; n < times.size(); n++) times[n] = std::max(times[n], others[n]);
}

void raise_to(std::vector<uint32_t> &times, Stamp stamp) {
    times[stamp.agent] = std::max(times[stamp.agent], stamp.time);
}

}  // namespace

std::string describe_agent(uint32_t agent) {
    if (agent >= kFirstThreadAgent) return "thread " + std::to_string(agent - kFirstThreadAgent);
    if (agent >= kFirstWarpAgent) return "an ldmatrix of warp " + std::to_string(agent - kFirstWarpAgent);
    if (agent >= kFirstWarpgroupAgent)
        return "a wgmma of warpgroup " + std::to_string(agent - kFirstWarpgroupAgent);
    return agent >= kFirstTrackedAgent ? "a copy that an mbarrier tracks" : "a bulk copy";
}

void Clock::join(const Clock &other) {
    raise_to(seen, other.seen);
    raise_to(fenced, other.fenced);
}

void Arrivals::add(Viewpoint &lane) {
    if (!sum_)
        sum_ = std::make_shared<Clock>(*lane.known);
    else if (lane.known != last_added_)
        sum_->join(*lane.known);
    if (lane.known != last_added_) last_added_ = lane.known;
    raise_to(sum_->seen, lane.now);
    raise_to(sum_->seen, lane.matrix_loads);
    raise_to(sum_->seen, lane.retired_wgmmas);
    raise_to(sum_->fenced, Stamp{lane.now.agent, lane.fenced_time});
    lane.now.time++;
}

void Arrivals::add(Stamp copies, bool fenced) {
    raise_to(sum_->seen, copies);
    if (fenced) raise_to(sum_->fenced, copies);
}

SharedClock Arrivals::take() {
    last_added_.reset();
    return std::move(sum_);
}

void Acquirer::acquire(Viewpoint &lane, const SharedClock &released) {
    if (!released) return;
    if (lane.known != before_ || released != released_) {
        auto joined = std::make_shared<Clock>(*lane.known);
        joined->join(*released);
        before_ = lane.known;
        released_ = released;
        after_ = std::move(joined);
    }
    lane.known = after_;
}

void Acquirer::fence_proxy(Viewpoint &lane) {
    if (lane.known != before_fence_) {
        auto fenced = std::make_shared<Clock>(*lane.known);
        raise_to(fenced->fenced, fenced->seen);
        before_fence_ = lane.known;
        after_fence_ = std::move(fenced);
    }
    lane.known = after_fence_;
    lane.fenced_time = lane.now.time++;
}

}  // namespace halation::simulator
