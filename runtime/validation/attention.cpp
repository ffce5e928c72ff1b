#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/mla_form.h"
#include "runtime/validation/cache.h"
#include "runtime/validation/validation.h"

namespace halation::internal {
namespace {

constexpr Types kF32Type = only(HALATION_F32);
// No smaller cap changes a result, and this one has a reciprocal.
constexpr float kLeastSoftcap = 1e-20F;

int32_t read_window(const char *name, int32_t width) {
    if (width < -1) refuse(name, " is ", width, "; it must be 0 or more, or -1 for no window");
    return width == -1 ? kNoWindow : std::min(width, kNoWindow);
}

class AttentionReader {
public:
    AttentionReader(AttentionCall &call, const halation_attention_args &args, Pointers pointers)
        : call_(call), args_(args), pointers_(pointers) {}

    void read() {
        expect_option("args.reserved", args_.reserved, 0, "0");
        expect_option("layout", args_.layout, HALATION_BSHD, "HALATION_BHSD or HALATION_BSHD");
        expect_kv_layout(args_.kv_layout);
        refuse_other_operations();
        read_queries();
        read_keys();
        match_queries_to_keys();
        read_results();
        read_biases();
        read_options();
        read_variant();
    }

private:
    Argument argument(const char *name, const halation_tensor &tensor) const {
        return {name, tensor, pointers_};
    }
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
    int32_t query_heads() const { return call_.q.extent[1]; }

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

    // A tensor with one entry for each request.
    Indices per_request(const Argument &tensor, bool required) const {
        if (!required && !tensor.present()) return {};
        tensor.expect(kIndexTypes, {call_.lengths.batch}, "[B]");
        return tensor.indices();
    }

    void read_queries() {
        const Argument q = queries(), q_indptr = argument("q_indptr", args_.q_indptr);
        q.expect(kQueryTypes, 3, 4, "[T, Hq, D], or 4-D by layout");
        call_.type = q.type();
        if (q.rank() == 4) {
            q_indptr.expect_absent("the queries are 4-D; q_indptr splits [T, Hq, D]");
            const bool heads_first = args_.layout == HALATION_BHSD;
            head_ = heads_first ? 1 : 2;
            token_ = heads_first ? 2 : 1;
        } else if (q_indptr.present()) {
            token_ = 0;
            request_ = kBroadcast;
        }
        q.expect_extent(head_, 1, kMaxLength, "number of heads");
        call_.q = rows_of(q);

        Lengths &lengths = call_.lengths;
        lengths.max_q_len = call_.q.extent[2];
        lengths.batch = call_.q.extent[3];
        expect_rows(q.name(), int64_t{lengths.max_q_len} * lengths.batch, query_heads());
        lengths.total_tokens = lengths.max_q_len * lengths.batch;
        expect_option("max_q_len", args_.max_q_len, std::numeric_limits<int32_t>::max(),
                      "positive, or 0 if it is unknown");
        if (q_indptr.present()) {
            q_indptr.expect(kIndexTypes, 1, 1, "[B + 1]");
            q_indptr.expect_extent(0, 1, kMaxLength, "length, B + 1,");
            lengths.q_indptr = q_indptr.indices();
            lengths.batch = q_indptr[0] - 1;
            if (args_.max_q_len > 0) lengths.max_q_len = std::min(lengths.max_q_len, args_.max_q_len);
        }
        if (int64_t{lengths.batch} * query_heads() > kMaxRows)
            refuse(q.name(), " has ", lengths.batch, " requests of ", query_heads(),
                   " heads; one call takes at most ", kMaxRows, " requests times heads");
        lengths.q_positions = per_request(argument("q_positions", args_.q_positions), false);
    }

    View<4> rows_of(const Argument &tensor) const {
        return tensor.view<4>({tensor.rank() - 1, head_, token_, request_});
    }

    // A tensor with the queries' type and shape, but for its channels.
    View<4> like_queries(const Argument &tensor, int32_t channels, const char *form) const {
        const Shape shape = queries().shape();
        std::array<int64_t, 4> extents{};
        for (size_t n = 0; n < shape.rank; n++) extents[n] = n + 1 < shape.rank ? shape.extents[n] : channels;
        tensor.expect(only(call_.type), Shape{extents.data(), shape.rank}, form);
        return rows_of(tensor);
    }

    void read_keys() {
        const Argument k_scale = argument("k_scale", args_.k_scale),
                       v_scale = argument("v_scale", args_.v_scale);
        if (is_mla()) {
            read_latent(call_, keys(), values(), call_.type);
            if (args_.rope_is_value != 0) call_.value_dim = call_.key_dim + call_.rope_dim;
            read_page_table();
            return read_latent_scales(call_, k_scale, v_scale);
        }
        if (is_flash()) {
            read_contiguous_keys();
        } else {
            read_paged(call_, keys(), values(), call_.type, args_.kv_layout);
            read_page_table();
        }
        read_scales(call_, k_scale, v_scale, args_.kv_layout);
    }

    void read_kv_indptr(int32_t limit) {
        const Argument kv_indptr = argument("kv_indptr", args_.kv_indptr);
        kv_indptr.expect(kIndexTypes, {call_.lengths.batch + 1}, "[B + 1]");
        call_.lengths.kv_indptr = kv_indptr.indices();
        call_.lengths.kv_indptr_limit = limit;
        call_.lengths.kv_lens = per_request(argument("kv_lens", args_.kv_lens), false);
    }

    void read_contiguous_keys() {
        const Argument k = keys();
        if (argument("kv_indptr", args_.kv_indptr).present()) {
            read_ragged(call_, k, values(), call_.type);
            read_kv_indptr(k[0]);
        } else {
            read_dense(call_, k, values(), call_.type, args_.layout);
            if (call_.pages != call_.lengths.batch)
                refuse("k has shape ", k.shape(), ", a batch of ", call_.pages, "; it must be ",
                       call_.lengths.batch, ", the number of requests in q");
            call_.lengths.kv_lens = per_request(argument("kv_lens", args_.kv_lens), false);
        }
        call_.lengths.max_kv_len = call_.k.extent[1];
    }

    void read_entries(const Argument &table, int request_axis) {
        const int last = table.rank() - 1;
        const int32_t words = call_.entry_words = table.words_per_entry();
        table.expect_extent(last, 0, std::numeric_limits<int32_t>::max() / words, "number of entries");
        call_.page_table = table.view<2>({last, request_axis});
        call_.page_table.extent[0] *= words;
        call_.page_table.stride[1] *= words;
    }

    void read_page_table() {
        const Argument table = argument("block_table", args_.block_table),
                       indices = argument("kv_indices", args_.kv_indices),
                       indptr = argument("kv_indptr", args_.kv_indptr),
                       last_page = argument("kv_last_page_len", args_.kv_last_page_len);
        Lengths &lengths = call_.lengths;
        if (table.present()) {
            for (const Argument *other : {&indptr, &indices, &last_page})
                other->expect_absent("so is block_table; a call takes one kind of page table");
            table.expect(kIndexTypes, 2, 2, "[B, max_pages]");
            table.expect_shape({lengths.batch, table[1]}, "[B, max_pages]");
            read_entries(table, 0);
            lengths.kv_lens = per_request(argument("kv_lens", args_.kv_lens), true);
        } else if (indptr.present() || indices.present()) {
            indices.expect(kIndexTypes, 1, 1, "a list of page numbers");
            read_entries(indices, kBroadcast);
            read_kv_indptr(indices[0]);
            if (argument("kv_lens", args_.kv_lens).present())
                last_page.expect_absent("kv_lens already gives the lengths");
            lengths.kv_last_page_len = per_request(last_page, false);
        } else {
            refuse("the page table is missing; give block_table and kv_lens, or kv_indptr and kv_indices");
        }
        call_.paged = 1;
        const int64_t reach = call_.pages == 0 ? 0 : int64_t{call_.table_entries()} * call_.page_size;
        lengths.max_kv_len = static_cast<int32_t>(std::min<int64_t>(reach, kMaxLength));
    }

    void match_queries_to_keys() {
        const Argument q = queries();
        const int32_t channels = is_mla() ? keys()[2] : call_.key_dim;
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
            call_.q_rope = like_queries(q_pe, kRopeDim, "q_nope's shape with 64 channels");
            return;
        }
        q_pe.expect_absent("kpe_cache is not; MLA takes both or neither");
        if (call_.rope_dim > 0) call_.q_rope = split_off_rope(call_.q, element_bytes(call_.type));
    }

    void read_results() {
        const Argument q = queries(), k = keys(), v = values();
        const Argument out = argument("out", args_.out), lse = argument("lse", args_.lse);
        call_.out = like_queries(out, call_.value_dim,
                                 args_.rope_is_value != 0
                                     ? "the queries' shape with the latent's and the rope's channels"
                                     : "the queries' shape with V's head dimension");
        out.expect_writable({&q, &k, &v});
        call_.lse_unit = read_lse_base(args_.lse_base);
        if (!lse.present()) return;
        lse.expect(kF32Type, Shape{out.shape().extents, out.shape().rank - 1},
                   "out's shape without its last dimension", LastStride::any);
        lse.expect_writable({&q, &k, &v, &out});
        call_.lse = lse.view<3>({head_, token_, request_});
        call_.has_lse = 1;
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
        call_.window_left = read_window("window_left", args_.window_left);
        call_.window_right = read_window("window_right", args_.window_right);
        if (args_.causal != 0) call_.window_right = 0;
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

    AttentionCall &call_;
    const halation_attention_args &args_;
    Pointers pointers_;
    // The queries' axes. To begin with, those of [T, Hq, D] with one token for each request.
    int head_ = 1, token_ = kBroadcast, request_ = 0;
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
