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

template <int Rows>
TILE_DEVICE int32_t tiles_of(const AttentionLaunch &call, int32_t q_len) {
    const int32_t rows = q_len * call.group;
    return rows > call.fewest_rows && rows <= call.most_rows ? int32_t((uint32_t(rows) + Rows - 1) / Rows)
                                                             : 0;
}

template <int Rows, int KeyBlock>
TILE_DEVICE Load load_of(const AttentionLaunch &call, int32_t index) {
    const internal::Request request = read_request(call, index);
    Load load{request, tiles_of<Rows>(call, request.q_len), 1, 0};
    if (load.tiles == 0) return load;
    load.span = load.shortest = whole_tile(call, request, 0, 0, 0, Rows, KeyBlock).blocks;
    if (load.tiles > 1) {
        const int32_t all = whole_tile(call, request, 0, 0, 0, request.q_len * call.group, KeyBlock).blocks;
        const uint32_t window = uint32_t(call.window_left) + uint32_t(call.window_right) + Rows;
        load.span = minimum(all, int32_t(window / KeyBlock) + 2);
    }
    load.span = maximum(load.span, 1);
    return load;
}

template <int Rows, int KeyBlock>
TILE_DEVICE Job job_of(const AttentionLaunch &call, const Piece &piece) {
    Job job{whole_tile(call, piece.request, piece.index, piece.kv_head, piece.tile * Rows, Rows, KeyBlock),
            piece.number, piece.count};
    // Any key that the request owns may be loaded, and blocks that are not clamped go in bulk.
    job.key_begin = maximum(0, piece.request.first_position - call.window_left);
    job.key_end = piece.request.kv_len;
    job.first_key += piece.begin * KeyBlock;
    job.blocks = maximum(minimum(piece.end, job.blocks) - piece.begin, 0);
    if (piece.count > 1) job.partial = piece.slot;
    return job;
}

}  // namespace halation::tile
