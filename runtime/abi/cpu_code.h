// A compiled CPU kernel: small pipelines that stage operands, and one that folds a block of keys into the
// state of a tile of rows. generators/cpu/parts.h says what each computes.
#pragma once
#include <array>
#include <initializer_list>

#include "runtime/abi/features.h"
#include "runtime/abi/head_dims.h"
#include "runtime/abi/sparse_keys.h"

namespace halation::internal {

// Staged rows are padded with zeros to a multiple of this many channels.
constexpr int32_t kChannelChunk = 32;
constexpr int32_t kLineBytes = 64;
// One run of `finish` writes up to this many rows.
constexpr int32_t kFinishRows = 16;
constexpr int32_t kMostBlockKeys = 512;
// A list of lines to prefetch is read in steps, so it has this many spare entries.
constexpr int32_t kMostPrefetches = 16;
// One run of a screen looks at this many groups of keys.
constexpr int32_t kScreenedGroups = 32;
// A row of factors has room for the most blocks that a key can have.
constexpr int32_t kFactorStride = kMaxKeyDim / kLeastBlockChannels;
// The peak of a state that holds no key.
constexpr float kEmptyPeak = -3.4028234e38F / 2;

// The launcher's buffers. Their layouts are fixed by the pipelines, so a view needs no strides.
struct Memory {
    void *data;
};

// Everything that a pipeline may read or write, by the name that it has in Halide.
struct AttentionFrame : SelectCall, WorkItem, ListMarks {
    int32_t key_chunks, value_chunks;
    View<4> bool_mask, half_mask, f32_mask;  // the mask, for the one of its type
    // The first and the last key that each of the tile's rows sees, and the number of each key of the block.
    Memory first_keys, last_keys, key_numbers;
    // Of the block's first keys, how many hold all that some row sees, and how many every row sees unchanged.
    int32_t seen_keys, plain_keys;
    int32_t untouched;  // see KeySource
    // Where a screen writes.
    View<2> key_groups;
    int32_t first_group, list;
    Memory scores;  // for selection
    // Row j of the block starts key_offsets[j] elements past key_rows.
    Memory key_rows, key_offsets, value_rows, value_offsets;
    // With Reading::in_two_parts each table goes on with the offsets for the chunks after these first ones.
    int32_t first_part_chunks;
    // Some cache lines that will be wanted next: how many bytes past first_line each lies, as an int64_t.
    void *first_line, *next_lines;
    int32_t next_line_count;
    Memory key_pages, key_slots;
    Memory tile_queries, block_keys, block_values;
    Memory state_peak, state_total, state_mix;
    Memory folded;  // one int32_t, which a hopeful fold sets to 0 if it left the state alone
    // For pipelines that copy: `from` has `height` rows of `width` elements.
    Memory from, from_rows, from_offsets, to;
    int32_t width, height, channels;
    // The side that they copy from.
    Format from_format;
    View<4> from_block_scale;
    View<3> from_scale;
    // (block of channels, key): a block's scale times its side's.
    Memory key_factors, value_factors, from_factors;
    // For joining the pieces of a split.
    View<3> partial_mix;
    View<2> partial_peak, partial_total;
    int32_t pieces, first_slot, slot_step, state_row, channel_block;
};

struct MergeFrame : MergeCall {
    int32_t token, head, channel_block, writes_lse;
};

struct AppendFrame : AppendCall {
    int32_t token, head;
};

// How a fold gets its keys and values.
enum class Reading {
    in_place,      // where they lie, if each is one row of whole chunks
    in_two_parts,  // the same, or from MLA's two caches
    packed,
};

struct CpuAttentionCode {
    using Part = void (*)(const AttentionFrame &);
    using ByType = std::array<Part, kTypeCount>;  // null for the halation_dtypes that it does not take
    using ByStorage = std::array<Part, kStorages>;
    Part locate, locate_listed, gather_keys, gather_key_chunks, gather_values, gather_value_runs;
    ByType load_queries, scale_blocks, finish;
    ByStorage pack_keys, pack_values;     // null if `fold` reads the cache where it lies
    Part arrange_queries, arrange_state;  // null if `fold` takes that as plain rows
    Part fold;          // for selection it adds to the scores, and the parts after it are null
    Part hopeful_fold;  // optional: a quicker one, which may fail
    Part join, bound_keys;
    std::array<Part, 4> screen;         // by MaskForm
    int32_t query_bytes, packed_bytes;  // of one staged element
    Reading reading;
};

struct CpuMergeCode {
    void (*merge)(const MergeFrame &);
    int32_t channels;
};

struct CpuAppendCode {
    void (*append)(const AppendFrame &);
    // For formats that are chosen at run time, the two run for each side, and this one first.
    void (*fit_scales)(const AppendFrame &) = nullptr;
};

}  // namespace halation::internal
