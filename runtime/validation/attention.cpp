#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/mla_form.h"
#include "runtime/validation/requests.h"
#include "runtime/validation/validation.h"

namespace halation::internal {
namespace {

constexpr Types kF32Type = only(HALATION_F32);
// No smaller cap changes a result, and this one has a reciprocal.
constexpr float kLeastSoftcap = 1e-20F;

// F32 queries take the type of K and V, unless those promise more than 16 bits can give.
int32_t kernel_type(const AttentionCall &call) {
    if (call.result_type != HALATION_F32) return call.result_type;
    if (call.has_side_of(Storage::f32) || call.has_side_of(Storage::fp8)) return HALATION_F32;
    return call.has_side_of(Storage::f16) && !call.has_side_of(Storage::bf16) ? HALATION_F16 : HALATION_BF16;
}

class AttentionReader : RequestReader {
public:
    AttentionReader(AttentionCall &call, const halation_attention_args &args, Pointers pointers)
        : RequestReader(call, args, pointers) {}

    void read() {
        expect_option("layout", args_.layout, HALATION_BSHD, "HALATION_BHSD or HALATION_BSHD");
        expect_kv_layout(args_.kv_layout);
        refuse_other_operations();
        queries().expect(kQueryTypes | only(HALATION_F8_E4M3FN), 3, 4, "[T, Hq, D], or 4-D by layout");
        read_queries(queries());
        read_keys();
        match_queries_to_keys();
        read_results();
        read_query_scale();
        call_.type = kernel_type(call_);
        read_biases();
        read_options();
        read_visibility();
        read_lists();
        read_variant();
    }

private:
    bool is_mla() const { return call_.operation == Operation::mla_decode; }
    bool is_flash() const { return call_.operation == Operation::flash_attention; }
    Argument queries() const { return is_mla() ? argument("q_nope", args_.q_nope) : argument("q", args_.q); }
    Argument keys() const {
        if (is_flash()) return argument("k", args_.k);
        return is_mla() ? argument("ckv_cache", args_.ckv_cache) : argument("k_cache", args_.k_cache);
    }
    Argument values() const {
        if (is_flash()) return argument("v", args_.v);
        return is_mla() ? argument("kpe_cache", args_.kpe_cache) : argument("v_cache", args_.v_cache);
    }

    void refuse_other_operations() const {
        constexpr std::array<const char *, 3> kReasons{
            "flash attention does not use it; it takes q, k and v",
            "paged attention does not use it; it takes q, k_cache and v_cache",
            "MLA decode does not use it; it takes q_nope, q_pe, ckv_cache and kpe_cache"};
        const auto unused = [&](const char *name, const halation_tensor &tensor) {
            argument(name, tensor).expect_absent(kReasons[static_cast<size_t>(call_.operation)]);
        };
        if (is_mla()) {
            unused("q", args_.q);
        } else {
            unused("q_nope", args_.q_nope);
            unused("q_pe", args_.q_pe);
            unused("ckv_cache", args_.ckv_cache);
            unused("kpe_cache", args_.kpe_cache);
            if (args_.rope_is_value != 0) refuse("rope_is_value is set, but only MLA decode has a rope");
        }
        if (is_flash()) {
            unused("block_table", args_.block_table);
            unused("kv_indices", args_.kv_indices);
            unused("kv_last_page_len", args_.kv_last_page_len);
        } else {
            unused("k", args_.k);
            unused("v", args_.v);
        }
        if (call_.operation != Operation::paged_attention) {
            unused("k_cache", args_.k_cache);
            unused("v_cache", args_.v_cache);
        }
    }

    // A tensor with the queries' shape, but for its channels.
    View<4> like_queries(const Argument &tensor, Types types, int32_t channels, const char *form) const {
        const Shape shape = queries().shape();
        std::array<int64_t, 4> extents{};
        for (size_t n = 0; n < shape.rank; n++) extents[n] = n + 1 < shape.rank ? shape.extents[n] : channels;
        tensor.expect(types, Shape{extents.data(), shape.rank}, form);
        return rows_of(tensor);
    }

    void read_keys() {
        const Side k = key_side(keys(), args_, pointers_), v = value_side(values(), args_, pointers_);
        if (is_mla()) {
            read_latent(call_, k, v, call_.query_type);
            latent_ = call_.value_dim;
            if (args_.rope_is_value != 0) call_.value_dim = call_.key_dim + call_.rope_dim;
            read_pages();
            read_latent_scales(call_, k, v);
        } else if (is_flash()) {
            read_contiguous_keys(k, v);
            read_scales(call_, k, v, {});
        } else {
            read_paged(call_, k, v, call_.query_type, args_.kv_layout);
            read_pages();
            read_scales(call_, k, v, args_.kv_layout);
        }
    }

    void read_pages() {
        const auto any = [&](const auto &...tensors) { return (... || argument("", tensors).present()); };
        if (!any(args_.key_lists) || any(args_.block_table, args_.kv_indptr, args_.kv_indices))
            return read_page_table();
        refuse_positions();
        const int64_t slots = int64_t{call_.pages} * call_.page_size;
        if (slots > kMaxLength)
            refuse(keys().name(), " has ", slots, " slots; without a page table it may have at most ",
                   kMaxLength);
        call_.paged = call_.by_slot = 1;
        call_.lengths.max_kv_len = static_cast<int32_t>(slots);
    }

    // A slot says nothing of a key's place in its request.
    void refuse_positions() const {
        constexpr const char *kReason =
            "there is no page table, so key_lists names slots, which have no positions";
        if (args_.causal != 0) refuse("causal is on, but ", kReason, "; turn it off, or give a page table");
        if (args_.window_left >= 0) refuse("window_left is set, but ", kReason);
        if (args_.window_right >= 0) refuse("window_right is set, but ", kReason);
        if (args_.variant != nullptr) refuse("variant is set, but ", kReason);
        for (const Argument &tensor :
             {argument("alibi_slopes", args_.alibi_slopes), argument("mask", args_.mask),
              argument("key_ranges", args_.key_ranges), argument("q_positions", args_.q_positions),
              argument("kv_lens", args_.kv_lens), argument("kv_last_page_len", args_.kv_last_page_len)})
            tensor.expect_absent(kReason);
    }

    void read_lists() {
        const Argument lists = argument("key_lists", args_.key_lists),
                       lens = argument("key_list_lens", args_.key_list_lens);
        static const Divisor kOneKey = Divisor::of(1);
        call_.entry_keys = kOneKey;
        if (!lists.present()) {
            if (args_.key_run > 1) refuse("key_run is ", args_.key_run, ", but key_lists is missing");
            return lens.expect_absent("key_lists is missing");
        }
        constexpr const char *kForm = "[T, 1 or Hkv, n]";
        const int32_t tokens = call_.lengths.total_tokens;
        lists.expect(kIndexTypes, 3, 3, kForm);
        lists.expect_shape({tokens, lists[1] == 1 ? 1 : call_.kv_heads, lists[2]}, kForm);
        if (args_.key_run < 1) refuse("key_run is ", args_.key_run, "; it must be positive");
        // A longer run names the same keys.
        call_.entry_keys = Divisor::of(std::clamp(call_.lengths.max_kv_len, 1, args_.key_run));
        const int64_t keys = int64_t{lists[2]} * call_.entry_keys;
        if (keys > kMaxLength)
            refuse("key_lists has ", lists[2], " entries of ", args_.key_run,
                   " keys, by key_run; a list may name at most ", kMaxLength);
        call_.list_keys = static_cast<int32_t>(keys);
        call_.key_lists = view_of_words<3>(lists, {2, 1, 0});
        call_.list_words = lists.words_per_entry();
        if (!lens.present()) return;
        lens.expect(kIndexTypes, {tokens}, "[T]");
        call_.key_list_lens = lens.indices();
    }

    void read_contiguous_keys(const Side &of_k, const Side &of_v) {
        const Argument &k = of_k.rows;
        if (argument("kv_indptr", args_.kv_indptr).present()) {
            read_ragged(call_, of_k, of_v, call_.query_type);
            read_kv_indptr(k[0]);
        } else {
            read_dense(call_, of_k, of_v, call_.query_type, args_.layout);
            if (call_.pages != call_.lengths.batch)
                refuse("k has shape ", k.shape(), ", a batch of ", call_.pages, "; it must be ",
                       call_.lengths.batch, ", the number of requests in q");
            call_.lengths.kv_lens = per_request(argument("kv_lens", args_.kv_lens), false);
        }
        call_.lengths.max_kv_len = call_.k.extent[1];
    }

    void match_queries_to_keys() {
        const Argument q = queries();
        const int32_t channels = is_mla() ? latent_ : call_.key_dim;
        if (call_.q.extent[0] != channels)
            refuse(q.name(), " has head dimension ", call_.q.extent[0], "; it must be ", channels,
                   ", that of ", keys().name());
        if (query_heads() % call_.kv_heads != 0)
            refuse(q.name(), " has ", query_heads(), " heads; that must be a multiple of the ",
                   call_.kv_heads, " heads of ", keys().name());
        call_.group = Divisor::of(query_heads() / call_.kv_heads);
        if (is_mla()) read_query_rope();
    }

    void read_query_rope() {
        const Argument q_pe = argument("q_pe", args_.q_pe);
        if (values().present()) {
            call_.q_rope =
                like_queries(q_pe, only(call_.query_type), kRopeDim, "q_nope's shape with 64 channels");
            return;
        }
        q_pe.expect_absent("kpe_cache is not; MLA takes both or neither");
        if (call_.rope_dim > 0) call_.q_rope = split_off_rope(call_.q, element_bytes(call_.query_type));
    }

    void read_results() {
        const Argument q = queries(), k = keys(), v = values();
        const Argument out = argument("out", args_.out), lse = argument("lse", args_.lse);
        const Types types = is_fp8(q.type()) ? only(HALATION_BF16) | only(HALATION_F16) : only(q.type());
        call_.out = like_queries(out, types, call_.value_dim,
                                 args_.rope_is_value != 0
                                     ? "the queries' shape with the latent's and the rope's channels"
                                     : "the queries' shape with V's head dimension");
        out.expect_writable({&q, &k, &v});
        call_.result_type = out.type();
        call_.lse_unit = read_lse_base(args_.lse_base);
        if (!lse.present()) return;
        lse.expect(kF32Type, Shape{out.shape().extents, out.shape().rank - 1},
                   "out's shape without its last dimension", LastStride::any);
        lse.expect_writable({&q, &k, &v, &out});
        call_.lse = heads_of(lse);
        call_.has_lse = 1;
    }

    void read_query_scale() {
        const Argument scale = argument("q_scale", args_.q_scale);
        if (!scale.present()) return;
        if (!is_fp8(call_.query_type))
            refuse("q_scale is given, but ", queries().name(), " is ", only(call_.query_type),
                   "; only FP8 queries have scales");
        constexpr const char *kForm = "one element, [Hq] or [T, Hq]";
        scale.expect(kF32Type, 0, HALATION_MAX_RANK, kForm, LastStride::any);
        if (scale.has_one_element()) {
            call_.q_scale = scale.view<3>({kBroadcast, kBroadcast, kBroadcast});
        } else if (scale.rank() != 2) {
            scale.expect_shape({query_heads()}, kForm);
            call_.q_scale = scale.view<3>({0, kBroadcast, kBroadcast});
        } else {
            scale.expect_shape({call_.lengths.total_tokens, query_heads()}, kForm);
            call_.q_scale = scale.view<3>({1, 0, kBroadcast});
            call_.q_scale.stride[2] = call_.q_scale.stride[1] * call_.request_tokens;
        }
    }

    int32_t read_per_head(const Argument &tensor, PerHead &view, int32_t &type) const {
        if (!tensor.present()) return 0;
        tensor.expect(kQueryTypes, {query_heads()}, "[Hq]");
        type = tensor.type();
        const int32_t halves = type == HALATION_F32 ? 2 : 1;
        view = {tensor.data(), {halves - 1, halves}, {halves, query_heads()}};
        return 1;
    }

    void read_biases() {
        call_.has_sinks = read_per_head(argument("sinks", args_.sinks), call_.sinks, call_.sinks_type);
        call_.has_alibi = read_per_head(argument("alibi_slopes", args_.alibi_slopes), call_.alibi_slopes,
                                        call_.alibi_slopes_type);
        const Argument mask = argument("mask", args_.mask);
        if (!mask.present()) return;

        constexpr const char *kForm = "[B or 1, Hq or 1, max q_len or more or 1, max kv_len or more]";
        mask.expect(only(HALATION_BOOL) | kQueryTypes, 4, 4, kForm, LastStride::any);
        Lengths &lengths = call_.lengths;
        // Lengths that lie in tensors are compared with the mask when their contents are checked.
        const bool any = lengths.batch > 0, one_row = mask[2] == 1;
        const bool queries_known = any && !one_row && !lengths.q_indptr;
        const bool keys_known = any && !lengths.kv_lens && !lengths.kv_indptr;
        mask.expect_shape({mask[0] == 1 ? 1 : lengths.batch, mask[1] == 1 ? 1 : query_heads(),
                           std::max(mask[2], queries_known ? lengths.max_q_len : 0),
                           std::max(mask[3], keys_known ? lengths.max_kv_len : 0)},
                          kForm);
        if (!one_row) lengths.max_q_len = std::min(lengths.max_q_len, mask[2]);
        lengths.max_kv_len = std::min(lengths.max_kv_len, mask[3]);
        call_.mask = mask.view<4>({3, 2, 1, 0});
        if (call_.mask.stride[2] == 0) call_.mask.extent[2] = 1;  // then one screen serves all heads
        call_.mask_type = mask.type();
    }

    float read_scale() const {
        if (args_.has_scale != 0) {
            if (!std::isfinite(args_.scale)) refuse("scale is ", args_.scale, "; it must be finite");
            return args_.scale;
        }
        if (args_.scale != 0)
            refuse("scale is ", args_.scale, ", but has_scale is 0; set has_scale to use it");
        if (is_mla()) refuse("scale is missing, and MLA has no default; set scale and has_scale");
        return static_cast<float>(1 / std::sqrt(static_cast<double>(call_.key_dim)));
    }

    void read_options() {
        call_.scale = read_scale();
        constexpr float kLog2E = 1.44269504F;
        call_.base2_scale = call_.scale * kLog2E;
        if (!std::isfinite(args_.softcap) || args_.softcap < 0)
            refuse("softcap is ", args_.softcap, "; it must be finite and positive, or 0 for no cap");
        call_.softcap = args_.softcap > 0 ? std::max(args_.softcap, kLeastSoftcap) : 0;
        call_.chunk_invariant = args_.chunk_invariant != 0 ? 1 : 0;
        call_.batch_invariant = args_.batch_invariant != 0 ? 1 : call_.chunk_invariant;
    }

    void read_variant() {
        call_.variant = args_.variant;
        const size_t count = args_.variant_tensor_count;
        if (count == 0) return;
        if (args_.variant == nullptr) refuse("variant_tensor_count is ", count, ", but variant is NULL");
        if (count > kMaxVariantTensors)
            refuse("variant_tensor_count is ", count, "; it must be 0 to ", kMaxVariantTensors);
        if (args_.variant_tensors == nullptr)
            refuse("variant_tensor_count is ", count, ", but variant_tensors is NULL");
        for (size_t n = 0; n < count; n++) {
            const Argument tensor =
                argument(n == 0 ? "variant_tensors[0]" : "variant_tensors[1]", args_.variant_tensors[n]);
            tensor.expect(kQueryTypes | kIndexTypes | only(HALATION_BOOL), 1, 4, "1-D to 4-D");
            // A variant's reads are clamped to the shape, which needs an element to land on.
            if (tensor.empty() && call_.lengths.total_tokens > 0 && call_.lengths.max_kv_len > 0)
                refuse(tensor.name(), " has shape ", tensor.shape(), "; it must have elements");
            const auto axis = [&](int inner) { return std::max(tensor.rank() - 1 - inner, kBroadcast); };
            (n == 0 ? call_.variant0 : call_.variant1) = tensor.view<4>({axis(0), axis(1), axis(2), axis(3)});
            call_.variant_types[n] = tensor.type();
        }
    }

    int32_t latent_ = 0;  // the channels of ckv_cache
};

}  // namespace

Operation operation_of(const halation_attention_args &args) {
    const auto any = [](const auto &...tensors) { return (... || (tensors.dtype != HALATION_DTYPE_NONE)); };
    if (any(args.q_nope, args.ckv_cache)) return Operation::mla_decode;
    return any(args.k_cache, args.v_cache) ? Operation::paged_attention : Operation::flash_attention;
}

AttentionCall read_attention(const halation_attention_args &args, Operation operation, Pointers pointers) {
    AttentionCall call{};
    call.operation = operation;
    AttentionReader(call, args, pointers).read();
    return call;
}

}  // namespace halation::internal
