// What a request asks of one launch, and the pieces that the planners cut it into.
#pragma once
#include "runtime/gpu/device/job.h"

namespace halation::tile {

struct Load {
    internal::Request request;
    int32_t tiles;     // for each KV head; 0 if another launch serves the request
    int32_t span;      // at least 1, and no tile has more blocks
    int32_t shortest;  // the blocks of its first tile
};

// A run of one tile's blocks.
struct Piece {
    internal::Request request;
    int32_t index, kv_head, tile;
    int32_t begin, end;  // among the tile's blocks. It is no piece at all unless it ends after 0
    int32_t number, count;
    int32_t slot;  // for its state, if there are several
};

// Only a CTA's first and last tiles can be split, so it has two slots: the odd one for a piece that starts
// its tile, and the even one for a piece that continues one.
TILE_DEVICE int32_t slot_of_cta(int32_t piece) { return 2 * cta_index() + (piece == 0 ? 1 : 0); }

template <class Shape>
TILE_DEVICE bool follows_lists(const AttentionLaunch &call) {
    return Shape::kTakesLists && call.has_lists();
}

// With lists, each token has keys of its own, and so tiles of its own.
template <class Shape>
TILE_DEVICE int32_t tiles_of_token(const AttentionLaunch &call) {
    return int32_t((uint32_t(call.group) + Shape::kRows - 1) / Shape::kRows);
}

template <class Shape>
TILE_DEVICE int32_t tiles_of(const AttentionLaunch &call, int32_t q_len) {
    if (follows_lists<Shape>(call)) return q_len * tiles_of_token<Shape>(call);
    const int32_t rows = q_len * call.group;
    return rows > call.fewest_rows && rows <= call.most_rows
               ? int32_t((uint32_t(rows) + Shape::kRows - 1) / Shape::kRows)
               : 0;
}

template <class Shape>
TILE_DEVICE Load load_of(const AttentionLaunch &call, const internal::Request &request) {
    Load load{request, tiles_of<Shape>(call, request.q_len), 1, 0};
    if (load.tiles == 0) return load;
    if (follows_lists<Shape>(call)) {
        load.span = load.shortest = maximum(internal::divide_up(call.list_keys, Shape::kKeyBlock), 1);
        return load;
    }
    load.span = load.shortest = whole_tile(call, request, 0, 0, 0, Shape::kRows, Shape::kKeyBlock).blocks;
    if (load.tiles > 1) {
        const int32_t all =
            whole_tile(call, request, 0, 0, 0, request.q_len * call.group, Shape::kKeyBlock).blocks;
        const uint32_t window = uint32_t(call.window_left) + uint32_t(call.window_right) + Shape::kRows;
        load.span = minimum(all, int32_t(window / Shape::kKeyBlock) + 2);
    }
    load.span = maximum(load.span, 1);
    return load;
}

template <class Shape>
TILE_DEVICE Load load_of(const AttentionLaunch &call, int32_t index) {
    return load_of<Shape>(call, read_request(call, index));
}

}  // namespace halation::tile
