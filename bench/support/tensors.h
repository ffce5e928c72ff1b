// Small facts about the API's tensors, for the tool, the benchmark and the tests.
#pragma once
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "halation/halation.h"

namespace halation::support {

using Shape = std::vector<int64_t>;

inline bool is_present(const halation_tensor &tensor) { return tensor.dtype != HALATION_DTYPE_NONE; }
inline bool is_fp8(int32_t type) { return type >= HALATION_F8_E4M3FN && type <= HALATION_F8_E5M2; }

inline int64_t element_bytes(int32_t type) {
    if (type == HALATION_BF16 || type == HALATION_F16) return 2;
    if (type == HALATION_F32 || type == HALATION_I32) return 4;
    return type == HALATION_I64 ? 8 : 1;
}

// A row's last extent for so many channels, in a halation_cache_format; and the other way.
inline int64_t row_extent(int32_t format, int64_t channels) {
    if (format == HALATION_FORMAT_E2M1) return channels / 2;
    return format == HALATION_FORMAT_NONE ? channels
                                          : channels / 32 * (format == HALATION_FORMAT_Q8_0 ? 34 : 18);
}
inline int64_t row_channels(int32_t format, int64_t extent) {
    if (format == HALATION_FORMAT_E2M1) return extent * 2;
    return format == HALATION_FORMAT_NONE ? extent : extent / row_extent(format, 32) * 32;
}

inline Shape shape_of(const halation_tensor &tensor) { return {tensor.shape, tensor.shape + tensor.rank}; }

inline int64_t element_count(const Shape &shape) {
    int64_t count = 1;
    for (const int64_t extent : shape) count *= extent;
    return count;
}

inline int64_t packed_bytes(const halation_tensor &tensor) {
    return element_count(shape_of(tensor)) * element_bytes(tensor.dtype);
}

// A row-major view.
inline halation_tensor packed(void *data, int32_t type, const Shape &shape) {
    halation_tensor tensor{data, type, static_cast<int32_t>(shape.size()), {}, {}};
    int64_t stride = 1;
    for (size_t n = shape.size(); n-- > 0; stride *= shape[n]) {
        tensor.shape[n] = shape[n];
        tensor.strides[n] = stride;
    }
    return tensor;
}

// The shapes of K's and V's caches, and of their per-token scales.
struct CacheShapes {
    Shape k, v, scales;
};

inline CacheShapes cache_shapes(int32_t layout, int32_t type, int64_t pages, int64_t page, int64_t heads,
                                int64_t key_dim, int64_t value_dim) {
    if (layout == HALATION_KV_NHD)
        return {{pages, page, heads, key_dim}, {pages, page, heads, value_dim}, {pages, page, heads}};
    if (layout == HALATION_KV_HND)
        return {{pages, heads, page, key_dim}, {pages, heads, page, value_dim}, {pages, heads, page}};
    const int64_t run = 16 / element_bytes(type);
    return {{pages, heads, key_dim / run, page, run}, {pages, heads, value_dim, page}, {pages, heads, page}};
}

template <class Args>
struct TensorField {
    const char *name;
    halation_tensor Args::*member;
};

inline constexpr std::array<TensorField<halation_attention_args>, 27> kAttentionInputs{{
    {"q", &halation_attention_args::q},
    {"q_nope", &halation_attention_args::q_nope},
    {"q_pe", &halation_attention_args::q_pe},
    {"q_indptr", &halation_attention_args::q_indptr},
    {"q_positions", &halation_attention_args::q_positions},
    {"k", &halation_attention_args::k},
    {"v", &halation_attention_args::v},
    {"k_cache", &halation_attention_args::k_cache},
    {"v_cache", &halation_attention_args::v_cache},
    {"ckv_cache", &halation_attention_args::ckv_cache},
    {"kpe_cache", &halation_attention_args::kpe_cache},
    {"k_scale", &halation_attention_args::k_scale},
    {"v_scale", &halation_attention_args::v_scale},
    {"k_block_scale", &halation_attention_args::k_block_scale},
    {"v_block_scale", &halation_attention_args::v_block_scale},
    {"q_scale", &halation_attention_args::q_scale},
    {"block_table", &halation_attention_args::block_table},
    {"kv_lens", &halation_attention_args::kv_lens},
    {"kv_indptr", &halation_attention_args::kv_indptr},
    {"kv_indices", &halation_attention_args::kv_indices},
    {"kv_last_page_len", &halation_attention_args::kv_last_page_len},
    {"sinks", &halation_attention_args::sinks},
    {"alibi_slopes", &halation_attention_args::alibi_slopes},
    {"mask", &halation_attention_args::mask},
    {"key_ranges", &halation_attention_args::key_ranges},
    {"key_lists", &halation_attention_args::key_lists},
    {"key_list_lens", &halation_attention_args::key_list_lens},
}};

// What selection takes of attention's arguments. Its weights, its top_k and its result are left to fill in.
inline halation_select_args selection_of(const halation_attention_args &given) {
    halation_select_args args;
    halation_select_args_init(&args);
    args.q = given.q;
    args.q_indptr = given.q_indptr;
    args.q_positions = given.q_positions;
    args.k = given.k;
    args.k_cache = given.k_cache;
    args.k_scale = given.k_scale;
    args.block_table = given.block_table;
    args.kv_lens = given.kv_lens;
    args.kv_indptr = given.kv_indptr;
    args.kv_indices = given.kv_indices;
    args.kv_last_page_len = given.kv_last_page_len;
    args.key_ranges = given.key_ranges;
    args.causal = given.causal;
    args.window_left = given.window_left;
    args.window_right = given.window_right;
    args.kv_layout = given.kv_layout;
    return args;
}

enum class AttentionKind { flash, paged, mla };

inline AttentionKind kind_of(const halation_attention_args &args) {
    if (is_present(args.q_nope) || is_present(args.q_pe) || is_present(args.ckv_cache) ||
        is_present(args.kpe_cache))
        return AttentionKind::mla;
    return is_present(args.k_cache) || is_present(args.v_cache) ? AttentionKind::paged : AttentionKind::flash;
}

}  // namespace halation::support
