// Attention and the merge of states in float64, written from their definition in docs/api.md. It works
// on the public arguments, and shares no code with the library.
#pragma once
#include <functional>
#include <vector>

#include "halation/halation.h"
#include "tests/reference/elements.h"

namespace halation::reference {

// Gives the host's copy of the row of elements that starts at an address in a tensor.
using Locate = std::function<const void *(const void *)>;

struct RowIndex {
    int64_t request, token, head;  // the token counts within its request
};

struct Row {
    std::vector<double> out;
    std::vector<double> magnitude;  // the weighted mean of |v|, which rounding error is proportional to
    double lse = 0;                 // in the caller's base
};

class Attention {
public:
    explicit Attention(
        const halation_attention_args &args, Locate locate = [](const void *at) { return at; });

    int64_t requests() const;
    int64_t heads() const;
    int64_t q_len(int64_t request) const;
    int64_t kv_len(int64_t request) const;
    std::vector<RowIndex> all_rows() const;

    // Neighbours in `indices` that have the same request and KV head share one reading of the keys.
    std::vector<Row> rows(const std::vector<RowIndex> &indices) const;

    // The product of a row's query with each key of its request, without the scale; or -inf if the row does
    // not see it.
    std::vector<double> products(const RowIndex &index) const;
    // In the batch.
    int64_t token_number(const RowIndex &index) const;

    // The start of a row in q, out or lse.
    unsigned char *address_in(const halation_tensor &tensor, const RowIndex &index) const;

private:
    bool is_mla() const { return support::is_present(args_.q_nope); }
    const halation_tensor &queries() const { return is_mla() ? args_.q_nope : args_.q; }
    const halation_tensor &cached_keys() const { return is_mla() ? args_.ckv_cache : args_.k_cache; }
    int64_t kv_head_of(int64_t head) const;
    int64_t value_dim() const;
    int64_t position_of(const RowIndex &index) const;
    bool in_window(int64_t position, int64_t key) const;
    bool is_by_slot() const;
    // How many times each key of its request counts for a row, before any mask.
    std::vector<int> times_seen(const RowIndex &index) const;

    double number(const halation_tensor &tensor, std::initializer_list<int64_t> indices) const;
    int64_t integer(const halation_tensor &tensor, std::initializer_list<int64_t> indices) const;
    Slot slot_of(int64_t request, int64_t key, int64_t kv_head) const;
    void load_stored(const StoredSide &side,
                     const std::function<unsigned char *(const halation_tensor &)> &find,
                     double *values) const;
    void load_cached(Side side, const Slot &slot, int64_t count, double *values) const;
    void load_contiguous(Side side, int64_t request, int64_t key, int64_t kv_head,
                         std::vector<double> &row) const;
    void load_token(Side side, int64_t request, int64_t key, int64_t kv_head, std::vector<double> &row) const;
    std::vector<double> load_query(const RowIndex &index) const;

    double logit(double product, const RowIndex &index, int64_t position, int64_t key) const;
    void attend(const RowIndex *indices, int64_t count, Row *rows) const;

    halation_attention_args args_;
    Locate locate_;
    int64_t key_dim_;
    double scale_;
};

// The tensors must be on the host.
Row merge_row(const halation_merge_args &args, int64_t token, int64_t head);

}  // namespace halation::reference
