#include "runtime/validation/requests.h"
#include "runtime/validation/validation.h"

namespace halation::internal {
namespace {

constexpr Types kIndexerTypes = only(HALATION_BF16) | only(HALATION_F16) | only(HALATION_F8_E4M3FN);

// The fields that RequestReader reads.
halation_attention_args requests_of(const halation_select_args &given) {
    halation_attention_args args{};
    args.q_indptr = given.q_indptr;
    args.q_positions = given.q_positions;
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
    return args;
}

class SelectionReader : RequestReader {
public:
    SelectionReader(SelectCall &call, const halation_select_args &given,
                    const halation_attention_args &requests, Pointers pointers)
        : RequestReader(call, requests, pointers), selection_(call), given_(given) {}

    void read() {
        expect_option("args.reserved", given_.reserved, 0, "0");
        expect_kv_layout(given_.kv_layout);
        const Argument q = argument("q", given_.q);
        q.expect(kIndexerTypes, 3, 3, "[T, H, D]");
        q.expect_extent(1, 1, kMaxIndexHeads, "number of heads");
        q.expect_extent(2, 1, kMaxIndexDim, "head dimension");
        read_queries(q);
        read_keys(q);
        read_visibility();
        call_.group = Divisor::of(query_heads());
        call_.entry_keys = Divisor::of(1);
        call_.scale = 1;
        if (q.type() == HALATION_F8_E4M3FN) call_.type = HALATION_BF16;

        const Argument weights = argument("index_weights", given_.index_weights);
        weights.expect(only(HALATION_F32), {q[0], q[1]}, "[T, H]", LastStride::any);
        selection_.index_weights = weights.view<2>({1, 0});
        if (given_.top_k < 1 || given_.top_k > kMaxTopK)
            refuse("top_k is ", given_.top_k, "; it must be 1 to ", kMaxTopK);
        selection_.top_k = given_.top_k;
        const Argument lists = argument("key_lists", given_.key_lists), k = keys();
        lists.expect(only(HALATION_I32), {q[0], 1, given_.top_k}, "[T, 1, top_k]");
        lists.expect_writable({&q, &k, &weights});
        selection_.chosen = lists.view<2>({2, 0});
    }

private:
    bool is_ragged() const { return argument("k", given_.k).present(); }
    Argument keys() const {
        return is_ragged() ? argument("k", given_.k) : argument("k_cache", given_.k_cache);
    }

    void read_keys(const Argument &q) {
        const Argument k = keys(), scale = argument("k_scale", given_.k_scale);
        const Side side = key_side(k, args_, pointers_);
        k.expect(only(q.type()), 3, 5, is_ragged() ? "[Tkv, 1, D]" : "a paged cache, by kv_layout");
        if (is_ragged()) {
            for (const Argument &other :
                 {argument("k_cache", given_.k_cache), argument("block_table", given_.block_table),
                  argument("kv_indices", given_.kv_indices),
                  argument("kv_last_page_len", given_.kv_last_page_len)})
                other.expect_absent("so is k, whose keys are ragged");
            read_ragged(call_, side, side, q.type());
            read_kv_indptr(k[0]);
            call_.lengths.max_kv_len = k[0];
        } else {
            read_paged_keys(call_, side, q.type(), given_.kv_layout);
            read_page_table();
        }
        call_.value_dim = 0;
        if (call_.kv_heads != 1) refuse(k.name(), " has ", call_.kv_heads, " heads; selection takes one");
        if (call_.key_dim != q[2])
            refuse("q has head dimension ", q[2], "; it must be ", call_.key_dim, ", that of ", k.name());
        if (is_ragged() && kFp8Types.has(k.type()) && scale.rank() == 1 && scale[0] != 1) {
            scale.expect(only(HALATION_F32), {k[0]}, "one element or [Tkv]", LastStride::any);
            call_.k_scale = scale.view<3>({0, kBroadcast, kBroadcast});
        } else {
            read_scales(call_, side, value_side(k, args_, pointers_), given_.kv_layout);
        }
    }

    SelectCall &selection_;
    const halation_select_args &given_;
};

}  // namespace

SelectCall read_selection(const halation_select_args &args, Pointers pointers) {
    SelectCall call{};
    call.operation = Operation::select_keys;
    SelectionReader(call, args, requests_of(args), pointers).read();
    return call;
}

}  // namespace halation::internal
