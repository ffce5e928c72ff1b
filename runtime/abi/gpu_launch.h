// The argument of an attention kernel: the call, and how this launch deals it out.
#pragma once
#include "runtime/abi/gpu_code.h"
#include "runtime/abi/sparse_keys.h"

namespace halation::internal {

// Its strides fit 32 bits, which makes an address one instruction rather than four.
template <int Rank>
struct WorkspaceView {
    void *data;
    int32_t stride[Rank];
};

// An odd number and its inverse modulo 2^64. See device/counter.h.
struct Scramble {
    uint64_t factor, inverse;
};

// How a launch may give its tiles to its CTAs, as far as the shapes can say. See device/planner.h.
struct Deal {
    int32_t surveys;  // each CTA first reads every request's lengths
    int32_t may_split;
    int32_t by_units;  // a ticket is one head of one request, whatever its tiles
    // A gang of CTAs takes the same keys for neighbouring heads, which lie side by side in memory.
    Divisor gang;
    int32_t gangs;
    // The even deal of device/even_deal.h. Each tile has this many pieces, or 0 if there is no such deal; and
    // it takes about as long as `even_rounds` of the longest piece.
    Divisor even_pieces;
    float even_rounds;
    Divisor request_tiles;  // the most that a request has, over all heads
    int32_t is_surely_even;
    // If not 0, a tile is split by its own length alone, into pieces of at least this many blocks.
    int32_t own_piece_blocks;
    int32_t slots;  // for the states of pieces
};

// True if an even deal of tiles of at most `longest` blocks ends about as soon as shares of `share` would.
// Those would either add a merge, or start more pieces than there are tiles.
HALATION_PORTABLE bool is_even_enough(const Deal &deal, const WorkCosts &costs, int32_t longest,
                                      float share) {
    const int32_t piece = deal.even_pieces.divide(longest + deal.even_pieces - 1);
    return (piece <= costs.least_share && deal.even_rounds <= 1) ||
           float(piece + costs.item) * deal.even_rounds <=
               share + float(deal.even_pieces == 1 ? costs.split : costs.item);
}

// With batch_invariant, no tile is split into more.
constexpr int32_t kMostOwnPieces = 64;

// The blocks that a screen found each tile to see, in the workspace. See device/block_lists.h.
struct BlockLists {
    WorkspaceView<1> block_lists;  // all the lists, as words
    WorkspaceView<2> key_groups;   // (group, list): the bytes after its entries
    // A packed mask, in 16 and in 32 bits: (group or word, row, list).
    WorkspaceView<3> mask_bits, mask_words;
    View<4> mask_fours;  // the bytes that it is packed from, as words
    int32_t has_block_lists;
    int32_t makes_block_lists;  // this launch is the screen, and computes no attention
    int32_t lists, most_listed;
    Divisor list_stride;
    int32_t list_heads;     // 1 if the KV heads share their lists
    int32_t request_lists;  // for each head; or 0 if requests have as many as their tokens need
    int32_t list_parts;     // the warps that make one
    MaskForm mask_form;
};

// A list's words: a counter, the number of its blocks, and from here on their entries.
constexpr int32_t kListCount = 2, kFirstListEntry = 4;
// A warp screens at most this many groups at once, and a list has room for as many past its last.
constexpr int32_t kMostScreenedGroups = 64;
// The same for the rows of a packed mask.
constexpr int32_t kMostScreenedRows = 16;

struct AttentionLaunch : AttentionCall, BlockLists {
    // It serves the requests whose query rows, for one KV head, are in (fewest_rows, most_rows].
    int32_t fewest_rows, most_rows;
    // It shares no output with the launch before it, so it need not wait for that one to end.
    int32_t overlaps_previous;

    Divisor heads;         // kv_heads
    int32_t section_keys;  // how many keys, counted over all heads, stay in the L2 cache together
    Deal deal;
    WorkCosts costs;

    // The workspace. Counters are kCounterStride words apart: first the tickets', then one for each slot.
    uint64_t *counters;
    Scramble scramble;
    WorkspaceView<3> partial_mix;
    WorkspaceView<2> partial_peak, partial_total;

    // See generators/backend/compile.h. These two are zeros where there are no maps.
    uint32_t box_starts;
    int32_t q_box[3];
    TensorMap k_map, v_map, q_map;
};

// One launch scores the keys of some tokens, and the next chooses among them.
struct SelectLaunch : SelectCall {
    int32_t first_selected, selected;  // the tokens
    int32_t chooses;
    View<2> scores;  // (key, token from first_selected on)
};

// What choosing needs: a count for each value of a byte and one for none, and two for each warp.
constexpr int kChoiceSharedBytes = 4 * (256 + 2 + 2 * 32);

// Keeps counters in different lines of the cache, and leaves room for a job behind each.
constexpr int kCounterStride = 16;
// Shared memory that the work-item loop needs after the program's own.
constexpr int kLoopSharedBytes = 176;
// Merge and append kernels run this many independent warps in a CTA.
constexpr int kIndependentWarps = 4;

}  // namespace halation::internal
