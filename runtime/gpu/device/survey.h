// The planner's pass over a batch's lengths. Each lane of a warp reads a run of the requests.
#pragma once
#include "runtime/gpu/device/loads.h"

namespace halation::tile {

// The requests that a launch must look at: all that it serves lie among them.
struct Served {
    int32_t first, end;
    bool follows_others;  // it saw one that the launch before this one serves

    TILE_DEVICE int32_t for_each_lane() const {
        return int32_t((uint32_t(end - first) + kWarpSize - 1) / kWarpSize);
    }
};

// Engines pad a batch with empty requests, and keep its long ones together. So a launch that shares a large
// batch with another first narrows it down, by q_indptr alone.
template <class Shape>
TILE_DEVICE Served find_served(const AttentionLaunch &call) {
    const internal::Lengths &lengths = call.lengths;
    if (lengths.batch <= 2 * kWarpSize || !lengths.q_indptr ||
        (Shape::kRows <= internal::kMostNarrowRows && call.overlaps_previous == 0))
        return {0, lengths.batch, false};
    int32_t first = lengths.batch, end = 0, most_tokens = 0;
    TILE_UNROLL_BY(8)
    for (int32_t index = lane_index(); index < lengths.batch; index += kWarpSize) {
        const int32_t q_len = internal::read_queries(lengths, index).q_len;
        most_tokens = maximum(most_tokens, q_len);
        if (tiles_of<Shape>(call, q_len) == 0) continue;
        first = minimum(first, index);
        end = index + 1;
    }
    TILE_UNROLL
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
        first = minimum(first, from_partner(first, distance));
        end = maximum(end, from_partner(end, distance));
    }
    return {broadcast(first), broadcast(end), most_tokens * call.group > call.most_rows};
}

struct Survey {
    int64_t all_cost = 0, cost_before = 0;  // over all requests, and over those of earlier lanes
    int32_t all_tiles = 0, tiles_before = 0;
    int32_t longest = 0, shortest = INT32_MAX;  // tiles, in blocks
    float work = 0;
    bool alike = false;  // every request has a tile of the longest span
    bool follows_others = false;
};

template <class Shape, class CostOf>
TILE_DEVICE Survey survey(const AttentionLaunch &call, const Served &served, CostOf cost_of) {
    Survey s;
    s.follows_others = served.follows_others;
    int32_t least_span = INT32_MAX;
    const int32_t first = served.first + lane_index() * served.for_each_lane();
    for (int32_t index = first; index < minimum(first + served.for_each_lane(), served.end); index++) {
        const Load load = load_of<Shape>(call, index);
        s.follows_others |= load.request.q_len * call.group > call.most_rows;
        if (load.tiles == 0) continue;
        s.cost_before += cost_of(load);
        s.tiles_before += load.tiles * call.kv_heads;
        s.work += float(load.tiles * call.kv_heads) *
                  (0.5F * float(load.span + load.shortest) + float(call.costs.item));
        s.longest = maximum(s.longest, load.span);
        least_span = minimum(least_span, load.span);
        s.shortest = minimum(s.shortest, load.shortest);
    }
    TILE_UNROLL
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
        s.work += from_partner(s.work, distance);
        s.longest = maximum(s.longest, from_partner(s.longest, distance));
        s.shortest = minimum(s.shortest, from_partner(s.shortest, distance));
    }
    s.longest = broadcast(s.longest);
    s.alike = all_lanes(least_span >= s.longest);
    s.all_cost = scan(s.cost_before);
    s.all_tiles = scan(s.tiles_before);
    return s;
}

// Tickets end with a ragged last round; shares end together, but must then merge.
TILE_DEVICE bool shares_end_first(const AttentionLaunch &call, const Survey &s, int64_t share) {
    const float per_cta = reciprocal(float(cta_count())), item = float(call.costs.item);
    const int32_t idle_at_end =
        cta_count() - 1 - int32_t(uint32_t(s.all_tiles + cta_count() - 1) % uint32_t(cta_count()));
    const float idle =
        maximum(float(idle_at_end) * per_cta - 0.01F * float(100 - call.costs.busy_percent), 0.F);
    const float tail = s.alike ? idle * (float(s.shortest) + item) : 0.5F * (float(s.longest) + item);
    const float by_tickets =
        maximum(float(s.longest) + item, s.all_tiles > cta_count() ? s.work * per_cta + tail : 0.F);
    // CTAs that wait for another launch's tiles start at different times, which only tickets even out.
    constexpr float kLateStart = 1.125F;
    const float by_shares = float(share) * (s.follows_others ? kLateStart : 1.F) + float(call.costs.split);
    return all_lanes(call.deal.may_split != 0 && by_shares < by_tickets);
}

}  // namespace halation::tile
