// The algorithm's inputs. Each is bound by name to the field of runtime/abi/call.h or runtime/abi/work_item.h
// that describes it. A pipeline takes only those that it uses.
#pragma once
#include "generators/algorithm/keys/source.h"
#include "generators/algorithm/spec.h"

namespace halation::algorithm {

// A tensor whose indices start at 0. `dense` is its one dimension of stride 1, or -1.
ImageParam tensor(Type type, int rank, const std::string &name, int dense = -1, bool aligned = false);
// Declares the same of a pipeline's output.
void describe_tensor(Halide::OutputImageParam buffer, int dense = -1, bool aligned = false);

// A head dimension that is known only at run time, in a tile that may be wider.
struct Channels {
    Param<int> count;
    int piece;  // the count is a multiple of this

    Channels(const std::string &name, Type type, const Spec &spec)
        : count(name), piece(spec.general ? 1 : 16 / type.bytes()) {}
    Expr holds(const Expr &channel) const { return channel / piece < count / piece; }
};

// The f32, bf16 or f16, by its halation_dtype, whose bits lie at the top of a 32-bit word.
Expr float_at_top(const Expr &word, const Expr &type);

// A number for each query head, of any float type. See PerHead in runtime/abi/call.h.
struct PerHead {
    ImageParam halves;
    Param<int> type;

    explicit PerHead(const std::string &name);
    Expr of(const Expr &head, const Expr &present) const;  // 0 if the tensor is absent
};

struct CacheInputs {
    ImageParam k, v, k_scale, v_scale;
    ImageParam k_block_scale, v_block_scale;  // as bytes, unless the kernel is compiled for F32 ones
    Channels key_dim, value_dim;
    Param<int> pages{"pages"}, page_size{"page_size"}, key_run{"key_run"}, value_run{"value_run"};

    explicit CacheInputs(const Spec &spec);
};

struct ItemInputs {
    Param<int> request{"request"}, kv_head{"kv_head"}, first_row{"first_row"}, first_token{"first_token"},
        q_len{"q_len"}, first_position{"first_position"}, kv_offset{"kv_offset"}, key_begin{"key_begin"},
        key_end{"key_end"}, first_key{"first_key"}, blocks{"blocks"}, partial{"partial"},
        list_end{"list_end"}, spare_key{"spare_key"};
};

struct SparseInputs {
    ImageParam key_ranges, key_lists, block_lists;
    Param<int> range_words{"range_words"}, list_words{"list_words"}, entry_keys{"entry_keys"},
        by_slot{"by_slot"}, request_tokens{"request_tokens"}, has_block_lists{"has_block_lists"};

    SparseInputs();
    Expr has_lists() const { return list_words != 0; }
};

struct AttentionInputs : CacheInputs, ItemInputs, SparseInputs {
    ImageParam q, q_rope, q_scale, page_table;
    PerHead sinks{"sinks"}, alibi_slopes{"alibi_slopes"};
    ImageParam bool_mask, f32_mask, half_mask;  // one tensor, `mask`, read as mask_type says
    std::vector<ImageParam> variant_tensors;
    Param<int> group{"group"}, paged{"paged"}, entry_words{"entry_words"}, has_lse{"has_lse"},
        has_sinks{"has_sinks"}, has_alibi{"has_alibi"}, mask_type{"mask_type"}, window_left{"window_left"},
        window_right{"window_right"}, chunk_invariant{"chunk_invariant"};
    Param<float> scale{"scale"}, base2_scale{"base2_scale"}, softcap{"softcap"}, lse_unit{"lse_unit"};
    KeySource keys;

    AttentionInputs(const Spec &spec, const Tiling &tiling);

    // A row is one (token, head of the group), so that a group shares each key that it loads.
    // Rows past the last repeat its token, and are never stored.
    Expr is_row(const Expr &row) const { return first_row + row < q_len * group; }
    Expr token(const Expr &row) const { return min((first_row + row) / group, q_len - 1); }
    Expr head(const Expr &row) const { return kv_head * group + (first_row + row) % group; }
    Expr position(const Expr &row) const { return first_position + token(row); }
    // In the batch, of a token of the request.
    Expr token_number(const Expr &own) const { return first_token + request * request_tokens + own; }
};

}  // namespace halation::algorithm
