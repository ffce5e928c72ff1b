// Reads what attention and selection have in common: the requests, and which keys their tokens see.
#pragma once
#include "runtime/validation/cache.h"

namespace halation::internal {

class RequestReader {
protected:
    RequestReader(AttentionCall &call, const halation_attention_args &args, Pointers pointers)
        : call_(call), args_(args), pointers_(pointers) {}

    Argument argument(const char *name, const halation_tensor &tensor) const {
        return {name, tensor, pointers_};
    }
    int32_t query_heads() const { return call_.q.extent[1]; }

    // This comes first. The type and the rank of `q` must have been checked.
    void read_queries(const Argument &q);
    // Of a tensor whose axes are the queries'.
    View<4> rows_of(const Argument &tensor) const;
    View<3> heads_of(const Argument &tensor) const { return tensor.view<3>({head_, token_, request_}); }
    // A tensor with one entry for each request.
    Indices per_request(const Argument &tensor, bool required) const;

    // The rest need the cache.
    void read_kv_indptr(int32_t limit);
    void read_page_table();
    // Causality, the windows and key_ranges.
    void read_visibility();

    AttentionCall &call_;
    const halation_attention_args &args_;
    Pointers pointers_;

private:
    void read_entries(const Argument &table, int request_axis);

    // The queries' axes. To begin with, those of [T, Hq, D] with one token for each request.
    int head_ = 1, token_ = kBroadcast, request_ = 0;
};

// Of an I32 or I64 tensor, with its strides and its innermost extent in 32-bit words.
template <int Rank>
View<Rank> view_of_words(const Argument &tensor, const std::array<int, Rank> &axes) {
    const int32_t words = tensor.words_per_entry();
    tensor.expect_extent(axes[0], 0, INT32_MAX / words, "number of entries");
    View<Rank> view = tensor.view<Rank>(axes);
    view.extent[0] *= words;
    for (int n = 1; n < Rank; n++) view.stride[n] *= words;
    return view;
}

}  // namespace halation::internal
