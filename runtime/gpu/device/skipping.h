// Turns a piece into a job. The planner cuts up the blocks that causality and the window leave a tile. A
// kernel may know of fewer, and the pieces then shrink in proportion. Its Shape says how it knows:
//   kTakesLists  a token's key list, up to its last entry that names a key
//   kScreens     the blocks that a screen listed; see block_lists.h
//   kHasBounds   the blocks between First::of and Last::of, the extremes of the rows' first and last keys
//                as the algorithm computes them. Without kHasVariant only ranges can narrow those
// All lanes of a warp call these.
#pragma once
#include "runtime/gpu/device/loads.h"

namespace halation::tile {

// For a schedule that leaves the rows' last keys inline.
struct LastOfItem {
    static TILE_DEVICE int32_t of(const AttentionLaunch & /*call*/, const WorkItem &item) {
        return item.key_end - 1;
    }
};

// 64-bit division is slow, and seldom needed.
TILE_DEVICE int64_t quotient(int64_t x, int64_t by) {
    return (x | by) >> 32 == 0 ? int64_t{uint32_t(x) / uint32_t(by)} : x / by;
}

template <class Shape>
TILE_DEVICE WorkItem item_of_tile(const AttentionLaunch &call, const internal::Request &request,
                                  int32_t index, int32_t kv_head, int32_t tile) {
    WorkItem item =
        whole_tile(call, request, index, kv_head, tile * Shape::kRows, Shape::kRows, Shape::kKeyBlock);
    // Any key that the request owns may be loaded, and blocks that are not clamped go in bulk.
    item.key_begin = maximum(0, request.first_position - call.window_left);
    item.key_end = request.kv_len;
    return item;
}

template <class Shape>
TILE_DEVICE void keep_within_bounds(const AttentionLaunch &call, WorkItem &item) {
    if constexpr (Shape::kHasBounds)
        if (Shape::kHasVariant || call.range_words != 0)
            internal::keep_blocks_of(item, Shape::First::of(call, item), Shape::Last::of(call, item),
                                     Shape::kKeyBlock);
}

// The number of a request's first block list, among those of one head. No two requests' lists overlap.
template <class Shape>
TILE_DEVICE int32_t first_list_of(const AttentionLaunch &call, int32_t index, int32_t first_token) {
    return call.request_lists > 0 ? index * call.request_lists
                                  : first_token * call.group / Shape::kRows + index;
}

template <class Shape>
TILE_DEVICE void follow_block_list(const AttentionLaunch &call, const Piece &piece, WorkItem &item) {
    const int32_t list =
        (first_list_of<Shape>(call, piece.index, item.first_token) + piece.tile) * call.list_heads +
        (call.list_heads > 1 ? piece.kv_head : 0);
    const int32_t start = minimum(list, call.lists - 1) * call.list_stride;
    const auto count = load_global<uint32_t>(static_cast<const int32_t *>(call.block_lists.data) + start +
                                             internal::kListCount);
    item.first_key = start + internal::kFirstListEntry;
    // With a bad q_indptr, the list may be another tile's or none.
    item.blocks = int32_t(minimum(uniform(count), uint32_t(minimum(item.blocks, call.most_listed))));
}

template <class Shape>
TILE_DEVICE void follow_key_list(const AttentionLaunch &call, const Piece &piece, ListJob &job) {
    const int32_t tiles = tiles_of_token<Shape>(call), token = divide_natural(piece.tile, tiles);
    static_cast<WorkItem &>(job) = token_item(call, piece.request, piece.index, piece.kv_head, token,
                                              (piece.tile - token * tiles) * Shape::kRows, Shape::kKeyBlock);
    const internal::KeyList list(call, job);
    // From the end, with each lane on a few entries.
    constexpr int kAtOnce = 4;
    int32_t size = 0;
    for (int32_t end = list.size(); end > 0 && size == 0; end -= kAtOnce * kWarpSize) {
        int32_t entries[kAtOnce];
        TILE_UNROLL
        for (int n = 0; n < kAtOnce; n++)
            entries[n] =
                load_global<int32_t>(list.address_of(maximum(end - 1 - n * kWarpSize - lane_index(), 0)));
        TILE_UNROLL
        for (int n = 0; n < kAtOnce; n++) {
            const int32_t key = list.first_key_of(entries[n]);
            const uint64_t naming = lanes_where(key >= 0);
            if (size > 0 || naming == 0) continue;
            const int lane = int(count_trailing_zeros(naming));
            size = maximum(end - n * kWarpSize - lane, 1);
            job.spare_key = from_lane(key, lane);
        }
    }
    job.list_end = size * call.entry_keys;
    job.first_key = 0;
    job.blocks = internal::divide_up(job.list_end, Shape::kKeyBlock);
}

template <class Shape>
TILE_DEVICE typename Shape::Job job_of(const AttentionLaunch &call, Piece piece) {
    typename Shape::Job job{};
    static_cast<Job &>(job) = {
        item_of_tile<Shape>(call, piece.request, piece.index, piece.kv_head, piece.tile), piece.number,
        piece.count};
    const bool is_screened = Shape::kScreens && call.has_block_lists != 0;
    const int32_t planned = job.blocks;
    if constexpr (Shape::kTakesLists)
        if (call.has_lists()) follow_key_list<Shape>(call, piece, job);
    if (is_screened)
        follow_block_list<Shape>(call, piece, job);
    else if (!follows_lists<Shape>(call))
        keep_within_bounds<Shape>(call, job);

    if (piece.count > 1) {
        job.partial = piece.slot;
        if (follows_lists<Shape>(call) || job.blocks < planned) {
            const int32_t span =
                follows_lists<Shape>(call) ? load_of<Shape>(call, piece.request).span : planned;
            piece.begin = int32_t(quotient(int64_t{minimum(piece.begin, span)} * job.blocks, span));
            piece.end = int32_t(quotient(int64_t{minimum(piece.end, span)} * job.blocks, span));
        }
    }
    job.first_key += piece.begin * (is_screened ? 1 : Shape::kKeyBlock);
    job.blocks = maximum(minimum(piece.end, job.blocks) - piece.begin, 0);
    return job;
}

}  // namespace halation::tile
