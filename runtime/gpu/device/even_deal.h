// Plain split-K, for a batch with fewer tiles than CTAs: every tile has as many CTAs, and each of those one
// piece. A CTA finds its own from its index and one request's lengths, where a survey takes microseconds.
#pragma once
#include "runtime/gpu/device/loads.h"

namespace halation::tile {

// False if the lengths differ so much that stream-K would end sooner. All lanes of a warp call it.
template <class Shape>
TILE_DEVICE bool is_even_enough(const AttentionLaunch &call) {
    if (call.deal.is_surely_even != 0) return true;
    float work = 0;
    int32_t longest = 0;
    TILE_UNROLL_BY(1)
    for (int32_t index = lane_index(); index < call.lengths.batch; index += kWarpSize) {
        const Load load = load_of<Shape>(call, index);
        work += float(load.tiles) * float(load.span + call.costs.item);
        longest = maximum(longest, load.span);
    }
    TILE_UNROLL
    for (int distance = 1; distance < kWarpSize; distance *= 2) work += from_partner(work, distance);
    const float share = work * float(call.kv_heads) * reciprocal(float(cta_count()));
    return all_lanes(internal::is_even_enough(call.deal, call.costs, longest, share));
}

template <class Shape>
TILE_DEVICE Piece even_piece(const AttentionLaunch &call) {
    const internal::Deal &deal = call.deal;
    const int32_t gang = deal.gang.divide(cta_index()), column = deal.even_pieces.divide(gang);
    const int32_t unit = (column - gang) * deal.gang + cta_index(), index = deal.request_tiles.divide(unit);
    if (index >= call.lengths.batch) return {};
    const Load load = load_of<Shape>(call, index);
    const int32_t rank = unit - index * deal.request_tiles, later = call.heads.divide(rank);
    const int32_t number = gang - column * deal.even_pieces;
    int32_t size = maximum(deal.even_pieces.divide(load.span + deal.even_pieces - 1), call.costs.least_share);
    if (load.span <= size + call.costs.split) size = load.span;
    const int32_t count = divide_natural(load.span + size - 1, size);
    if (later >= load.tiles || number >= count) return {};
    return {load.request,
            index,
            rank - later * call.kv_heads,
            load.tiles - 1 - later,
            number * size,
            (number + 1) * size,
            number,
            count,
            slot_of_cta(number)};
}

}  // namespace halation::tile
