// A validated call in the one form that kernels read. Plain data: the host fills it, and GPU kernels
// take it as their argument. Its field names are the names of the algorithm's inputs.
#pragma once
#include <stdint.h>

#include "runtime/abi/format.h"

#if defined(__CUDACC__) || defined(__HIP__)
#define HALATION_PORTABLE __attribute__((host, device, always_inline)) inline
#else
#define HALATION_PORTABLE inline
#endif

namespace halation::internal {

// Lengths, token counts and |positions| stay within this, so that position arithmetic fits 32 bits.
constexpr int32_t kMaxLength = 1 << 29;
// The width of a window that is off.
constexpr int32_t kNoWindow = 1 << 30;
// The blocked layout keeps this much of a key, or of a channel of values, in one piece.
constexpr int32_t kRunBytes = 16;
constexpr int kMaxVariantTensors = 2;
// Tiles of more rows than this are for prefill; the others are for decode.
constexpr int32_t kMostNarrowRows = 32;

// Dimensions run innermost first, as in Halide. Strides are in elements. Absent: all zeros.
// A dimension that is broadcast has stride 0 and extent 1, and any index may be used in it.
template <int Rank>
struct View {
    void *data;
    int64_t stride[Rank];
    int32_t extent[Rank];
};

// A positive number with the constants that turn division by it into a multiplication.
struct Divisor {
    int32_t value;
    uint32_t multiplier, shift;

    static HALATION_PORTABLE Divisor of(int32_t value) {
        uint32_t shift = 0;
        while ((uint64_t{1} << shift) < uint64_t(value)) shift++;
        return {value, uint32_t((uint64_t{1} << (31 + shift)) / uint64_t(value) + 1), shift};
    }
    // For 0 <= x < 2^31.
    HALATION_PORTABLE int32_t divide(int32_t x) const {
        return int32_t(uint32_t(uint64_t(uint32_t(x) << 1) * multiplier >> 32) >> shift);
    }
    HALATION_PORTABLE operator int32_t() const { return value; }  // NOLINT: stands in for its value
};

enum class Operation : int32_t { flash_attention, paged_attention, mla_decode, select_keys };

// What a variant's condition is like.
struct Hiding {
    bool has_gaps;  // it hides keys between a row's first and its last
    bool by_head;   // a token's heads may see different keys
};

// An I32 or I64 vector in device memory, or none. Kernels read only the low word of an I64.
struct Indices {
    const int32_t *data;
    int32_t words;  // in each entry

    HALATION_PORTABLE explicit operator bool() const { return data != nullptr; }
    HALATION_PORTABLE int32_t operator[](int32_t index) const { return data[uint32_t(index * words)]; }
};

// A float for each query head, in 16-bit halves: (half, head). A 16-bit type broadcasts its one half.
using PerHead = View<2>;

// Every kind of K and V is a cache of pages. Dense: page r is request r. Ragged: there is one page.
//   K: (d % key_run, slot, d / key_run, head, page)
//   V: (d, slot / value_run, slot % value_run, head, page)
// Outside the blocked layout key_run is kNoWindow and value_run is 1, so both are (d, slot, 0, head,
// page). MLA keeps ckv in k, and kpe in v: that is its second run of key dimensions.
struct Cache {
    View<5> k, v;
    View<3> k_scale, v_scale;  // (slot, head, page), broadcast as needed; for MLA both are k_scale
    View<4> k_block_scale, v_block_scale;  // (block, slot, head, page)
    Format k_format, v_format;
    Divisor page_size, key_run, value_run;
    int32_t pages;
    int32_t kv_heads;
    // MLA: the latent's width; and the same, or with the rope's added if that is a value too.
    int32_t key_dim, value_dim;
    int32_t rope_dim;  // MLA: 64; else 0
    int32_t blocked;

    bool has_side_of(Storage storage) const {
        return k_format.storage == storage || v_format.storage == storage;
    }
    // True if K and V have one dtype, which says all about them.
    bool is_uniform() const {
        return k_format.storage <= Storage::fp8 && k_format.storage == v_format.storage &&
               k_format.type == v_format.type;
    }
};

// Where lengths come from.
struct Lengths {
    Indices q_indptr, q_positions, kv_lens, kv_indptr, kv_last_page_len;
    int32_t batch;
    int32_t total_tokens;  // over the batch, with any spare ones after the end of q_indptr
    // No request has more queries or keys than this, going by the shapes of all tensors, the mask's too.
    int32_t max_q_len, max_kv_len;
    int32_t kv_indptr_limit;  // the entries of kv_indices, or the tokens of ragged K and V
};

// The ranges and lists that say which keys a token sees. Their tokens count through the batch.
struct Sparsity {
    View<2> key_ranges;  // I32 (word, token)
    View<3> key_lists;   // I32 (word, KV head, token)
    Indices key_list_lens;
    int32_t range_words, list_words;  // in each entry: 2 for I64, and 0 if the tensor is absent
    Divisor entry_keys;               // how many keys an entry of a list names
    int32_t list_keys;                // the same for all of a list's entries
    int32_t by_slot;                  // there is no page table, and a key's number is its slot
    int32_t request_tokens;           // how many each request has, or 0 with q_indptr

    HALATION_PORTABLE bool has_lists() const { return list_words != 0; }
};

struct AttentionCall : Cache, Sparsity {
    Operation operation;
    // halation_dtypes. The first is the kernel's, which F32 and FP8 queries may be converted to.
    int32_t type, query_type, result_type;
    // (d, head, token, request). With q_indptr the request is broadcast and tokens count through the
    // batch; without it every request has max_q_len tokens, which count from 0.
    View<4> q, q_rope, out;
    View<3> lse;         // (head, token, request), likewise
    View<3> q_scale;     // the same
    View<2> page_table;  // I32 (word, request); a CSR table broadcasts the request
    View<4> mask;        // (key, token of the request, head, request)
    PerHead sinks, alibi_slopes;
    View<4> variant0, variant1;  // padded with broadcast outer dimensions
    Lengths lengths;
    Divisor group;  // query heads for each KV head
    int32_t paged, has_lse, has_sinks, has_alibi;
    int32_t entry_words;                               // of the page table: 2 if it is I64
    int32_t mask_type, sinks_type, alibi_slopes_type;  // halation_dtypes
    int32_t window_left, window_right;                 // 0 to kNoWindow; causal is window_right = 0
    float scale, softcap;
    float base2_scale;                          // scale / ln 2
    float lse_unit;                             // turns a base-2 logarithm into the caller's base: ln 2, or 1
    int32_t batch_invariant, chunk_invariant;   // the second implies the first
    int32_t variant_types[kMaxVariantTensors];  // halation_dtypes
    const char *variant;                        // host memory; null for plain attention

    HALATION_PORTABLE int32_t table_entries() const { return page_table.extent[0] / entry_words; }
};

// Its queries and keys are those of attention with one KV head, and no values.
struct SelectCall : AttentionCall {
    View<2> index_weights;  // F32 (head, token)
    View<2> chosen;         // I32 (entry, token)
    int32_t top_k;
};

struct MergeCall {
    int32_t type;
    View<4> outs;             // (d, head, token, state)
    View<3> lses;             // (head, token, state)
    View<3> out, other_out;   // (d, head, token)
    View<2> lse, other_lse;   // (head, token)
    int32_t states, stacked;  // the first `stacked` states are in outs and lses, and any more is the other
    int32_t tokens, heads, value_dim, has_lse;
    int32_t lse_in_place;  // it may be a state's, which the merge of every channel must read first
    float lse_unit;
};

struct AppendCall : Cache {
    int32_t type;
    View<3> new_k, new_v;  // (d, head, token); MLA: ckv and kpe
    View<2> slots;         // I32 (word, token): an I64 slot is two words, low first
    int32_t slot_words, tokens;
    int32_t new_v_dim;  // value_dim; for MLA rope_dim, or 0 if nothing goes to v
    int32_t compute_scales;
    int32_t row_bytes;  // of K, in AppendSides
};

// For formats that are chosen at run time. Each side is the K of a call of its own, whose cache and block
// scales are seen as bytes.
struct AppendSides {
    AppendCall keys, values;  // without values, the second has a key_dim of 0
};

// Copies rows between Q's 16-bit type and another. The views are (d, head, token, request).
struct ConvertCall {
    int32_t type;
    View<4> rows, other_rows;
    int32_t from_type;  // F32 or F8_E4M3FN, to `rows`; or else `type`, from `rows` to F32
    int32_t channels, heads, request_tokens, tokens;
};

}  // namespace halation::internal
