#include "tests/runtime/harness/case.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "tests/reference/attention.h"
#include "tests/reference/numbers.h"
#include "tests/runtime/harness/key_lists.h"

namespace halation::tests {
namespace {

using namespace support;
using reference::address;
using reference::Side;
using reference::Slot;
using reference::store;

// Keeps the random numbers of different tensors apart.
enum Stream : int64_t { kQueries, kKeys, kValues, kRope, kQueryRope, kScales, kSinks, kMask };

int64_t most(const Numbers &values) {
    return values.empty() ? 0 : *std::max_element(values.begin(), values.end());
}

Numbers indptr_of(const Numbers &counts) {
    Numbers indptr(counts.size() + 1);
    std::partial_sum(counts.begin(), counts.end(), indptr.begin() + 1);
    return indptr;
}

// With every bit set that can be, since that is the NaN which rounding most easily turns into a number.
void store_nan(unsigned char *element, int32_t type) {
    std::memset(element, type == HALATION_F8_E4M3FNUZ ? 0x80 : 0xff, element_bytes(type));
}

class Builder {
public:
    explicit Builder(Case &made)
        : r_(made.recipe), buffers_(made.buffers), args_(made.args), lists_(made.recipe) {}

    void build() {
        halation_attention_args_init(&args_);
        set_options();
        if (r_.keys == Keys::paged || r_.keys == Keys::mla)
            add_paged_keys();
        else
            add_contiguous_keys();
        lists_.add_to(args_, buffers_, table_);
        add_queries();
        add_biases();
        if (r_.mask != HALATION_DTYPE_NONE) add_mask();
    }

private:
    halation_tensor indices(const Numbers &values) { return buffers_.indices(values, r_.index_type); }
    int64_t room() const { return std::max(r_.room, most(r_.kv_lens)); }
    int64_t pages_for(int64_t keys) const { return (keys + r_.page - 1) / r_.page; }

    int64_t first_needed_key(int64_t request) const {
        if (r_.window_left < 0 || r_.q_lens[request] == 0) return 0;
        return std::max<int64_t>(r_.position(request, 0) - r_.window_left, 0);
    }

    bool is_page_needed(int64_t request, int64_t page) const {
        for (int64_t key = page * r_.page; key < std::min((page + 1) * r_.page, r_.kv_lens[request]); key++)
            if (key >= first_needed_key(request) && lists_.name(request, key)) return true;
        return false;
    }

    void fill_row(void *row, int32_t type, int64_t count, Stream stream,
                  const reference::RowIndex &index) const {
        const Content &content = stream == kQueries || stream == kQueryRope ? r_.q
                                 : stream == kValues                        ? r_.v
                                                                            : r_.k;
        if (!content)
            return fill_normal(row, type, count,
                               mix({r_.seed, stream, r_.identity(index.request), index.token, index.head}));
        const int64_t bytes = element_bytes(type);
        store(row, type, content(index.request, index.token));
        for (int64_t d = 1; d < count; d++) std::memcpy(static_cast<char *>(row) + d * bytes, row, bytes);
    }

    // `find` gives the row's address in K or V, or in its block scales.
    template <class Find>
    void fill_stored(Side side, Stream stream, const Find &find, const reference::RowIndex &index) const {
        const reference::StoredSide stored = reference::side_of(args_, side);
        const reference::StoredRow row = stored.row(find);
        const int64_t count = stored.channels();
        if (row.format == HALATION_FORMAT_NONE && row.blocks == 0)
            return fill_row(row.bytes, row.type, count, stream, index);
        std::vector<float> drawn(count);
        fill_row(drawn.data(), HALATION_F32, count, stream, index);
        // Neighbouring blocks differ in size, so that a wrong one's scale shows.
        std::vector<double> values(count);
        const bool is_random = !(stream == kValues ? r_.v : r_.k);
        for (int64_t d = 0; d < count; d++)
            values[d] = drawn[d] * (is_random ? std::exp2(0.5 - (d / 32 + index.token) % 3) : 1);
        reference::encode(row, values, 1);
    }

    void set_options() {
        args_.causal = r_.causal ? 1 : 0;
        args_.window_left = r_.window_left;
        args_.window_right = r_.window_right;
        args_.softcap = r_.softcap;
        args_.scale = r_.scale.value_or(0);
        args_.has_scale = r_.scale ? 1 : 0;
        args_.layout = r_.layout.value_or(HALATION_BHSD);
        args_.lse_base = r_.lse_base;
        args_.batch_invariant = r_.batch_invariant ? 1 : 0;
        args_.chunk_invariant = r_.chunk_invariant ? 1 : 0;
        args_.rope_is_value = r_.keys == Keys::mla && r_.value_dim > r_.latent() ? 1 : 0;
        args_.max_q_len = r_.max_q_len;
        if (!r_.positions.empty()) args_.q_positions = indices(r_.positions);
    }

    Shape dense_shape(int64_t length, int64_t heads) const {
        return args_.layout == HALATION_BSHD ? Shape{r_.batch(), length, heads}
                                             : Shape{r_.batch(), heads, length};
    }

    static Shape rows_of(Shape shape, int64_t dim) {
        shape.push_back(dim);
        return shape;
    }

    void add_contiguous_keys() {
        const bool is_dense = r_.keys == Keys::dense;
        Numbers spans = r_.kv_lens;
        for (int64_t &span : spans) span += r_.lens_by_indptr ? 3 : 0;
        const Numbers starts = indptr_of(spans);
        const Shape shape = is_dense ? dense_shape(room(), r_.kv_heads)
                                     : Shape{std::max(starts.back(), r_.room * r_.batch()), r_.kv_heads};
        args_.k = make_side(r_, true, rows_of(shape, r_.key_dim), buffers_, args_);
        args_.v = r_.v_in_k ? channels_of(args_.k, 0, r_.value_dim)
                            : make_side(r_, false, rows_of(shape, r_.value_dim), buffers_, args_);
        if (r_.scales != Scales::token) make_scales(r_, {}, buffers_, args_);
        if (!is_dense) args_.kv_indptr = indices(starts);
        if (is_dense ? r_.room > 0 || starts.back() != room() * r_.batch() : r_.lens_by_indptr)
            args_.kv_lens = indices(r_.kv_lens);
        for_each_needed_key([&](const reference::RowIndex &index) {
            const auto row_in = [&, request = index.request, key = index.token,
                                 head = index.head](const halation_tensor &tensor) {
                if (!is_dense) return address(tensor, {starts[request] + key, head});
                return args_.layout == HALATION_BSHD ? address(tensor, {request, key, head})
                                                     : address(tensor, {request, head, key});
            };
            fill_stored(Side::key, kKeys, row_in, index);
            if (!r_.v_in_k) fill_stored(Side::value, kValues, row_in, index);
            fill_scales({0, 0, index.head}, index);
        });
    }

    template <class Visit>
    void for_each_needed_key(Visit visit) const {
        for (int64_t request = 0; request < r_.batch(); request++)
            for (int64_t key = first_needed_key(request); key < r_.kv_lens[request]; key++)
                for (int64_t head = 0; head < r_.kv_heads && lists_.name(request, key); head++)
                    visit({request, key, head});
    }

    void add_paged_keys() {
        constexpr int64_t kSparePages = 2;
        Numbers counts;
        for (const int64_t length : r_.kv_lens) counts.push_back(pages_for(length));
        const int64_t entries = std::max(indptr_of(counts).back(), pages_for(r_.room) * r_.batch());
        make_caches(r_, entries + kSparePages, buffers_, args_);

        // Page 0 stays NaN, since that is where a clamped entry would land.
        Numbers free_pages(entries + kSparePages - 1);
        std::iota(free_pages.begin(), free_pages.end(), 1);
        std::shuffle(free_pages.begin(), free_pages.end(), std::mt19937(r_.seed + counts.size()));
        const std::array<int64_t, 4> junk{-1, INT32_MAX, free_pages.front(), INT32_MIN};
        const int64_t width = pages_for(room()) + 1;
        std::vector<Numbers> &table = table_ = std::vector<Numbers>(r_.batch());
        for (int64_t request = 0; request < r_.batch(); request++) {
            for (int64_t n = 0; n < (r_.csr ? counts[request] : width); n++) {
                const bool needed = is_page_needed(request, n);
                table[request].push_back(needed ? free_pages.back() : junk.at((request + n) % junk.size()));
                if (needed) free_pages.pop_back();
            }
        }
        if (!r_.by_slot) add_table(table, counts, r_.csr ? entries : width);
        for_each_needed_key([&](const reference::RowIndex &index) {
            fill_slot({table[index.request][index.token / r_.page], index.token % r_.page, index.head},
                      index);
        });
    }

    void add_table(const std::vector<Numbers> &table, const Numbers &counts, int64_t width) {
        if (!r_.csr) {
            args_.block_table = buffers_.make(r_.index_type, {r_.batch(), width}, r_.spacing);
            for (int64_t request = 0; request < r_.batch(); request++)
                for (int64_t n = 0; n < width; n++)
                    store(address(args_.block_table, {request, n}), r_.index_type,
                          static_cast<double>(table[request][n]));
            args_.kv_lens = indices(r_.kv_lens);
            return;
        }
        Numbers entries, last;
        for (const Numbers &row : table) entries.insert(entries.end(), row.begin(), row.end());
        entries.resize(width, -1);
        for (const int64_t length : r_.kv_lens) last.push_back(length > 0 ? (length - 1) % r_.page + 1 : -7);
        args_.kv_indices = indices(entries);
        args_.kv_indptr = indices(indptr_of(counts));
        if (r_.lens_by_indptr)
            args_.kv_lens = indices(r_.kv_lens);
        else if (r_.page > 1)
            args_.kv_last_page_len = indices(last);
    }

    void fill_cached(Side side, Stream stream, int64_t count, const Slot &slot,
                     const reference::RowIndex &index) {
        const auto find = [&](const halation_tensor &cache, int64_t d = 0) {
            return reference::cache_address(cache, r_.kv_layout, side, slot, d);
        };
        if (r_.kv_layout != HALATION_KV_BLOCKED) return fill_stored(side, stream, find, index);
        const halation_tensor &cache = reference::side_of(args_, side).rows;
        const int64_t bytes = element_bytes(cache.dtype);
        row_.resize(count * bytes);
        fill_row(row_.data(), cache.dtype, count, stream, index);
        for (int64_t d = 0; d < count; d++) std::memcpy(find(cache, d), &row_[d * bytes], bytes);
    }

    void fill_slot(const Slot &slot, const reference::RowIndex &index) {
        if (r_.keys == Keys::mla) {
            fill_cached(Side::key, kValues, r_.latent(), slot, index);
            if (r_.rope_dim > 0) fill_cached(Side::value, kRope, r_.rope_dim, slot, index);
        } else {
            fill_cached(Side::key, kKeys, r_.key_dim, slot, index);
            if (!r_.v_in_k) fill_cached(Side::value, kValues, r_.value_dim, slot, index);
        }
        fill_scales(slot, index);
    }

    void fill_scales(const Slot &slot, const reference::RowIndex &index) {
        const bool each_token = r_.scales == Scales::token;
        for (const halation_tensor *scales : {&args_.k_scale, &args_.v_scale}) {
            if (!is_present(*scales)) continue;
            const bool of_values = scales == &args_.v_scale;
            const uint64_t key =
                mix({r_.seed, kScales, of_values ? 1 : 0, r_.scales == Scales::tensor ? 0 : index.head,
                     each_token ? r_.identity(index.request) : 0, each_token ? index.token : 0});
            store(reference::scale_address(*scales, r_.kv_layout, slot), HALATION_F32,
                  (0.25 + 1.25 * uniform(key)) * (of_values ? r_.value_scale : 1));
        }
    }

    void add_queries() {
        const Numbers starts = indptr_of(r_.q_lens);
        const Shape shape = r_.layout ? dense_shape(most(r_.q_lens), r_.heads)
                                      : Shape{starts.back() + r_.spare_tokens, r_.heads};
        if (r_.spare_tokens > 0 ||
            (!r_.layout && std::count(r_.q_lens.begin(), r_.q_lens.end(), 1) != r_.batch()))
            args_.q_indptr = indices(starts);
        halation_tensor &q = r_.keys == Keys::mla ? args_.q_nope : args_.q;
        q = buffers_.make(r_.query_type(), rows_of(shape, r_.latent()), r_.spacing);
        if (r_.rope_dim > 0)
            args_.q_pe = buffers_.make(r_.query_type(), rows_of(shape, r_.rope_dim), r_.spacing);
        args_.out = buffers_.make(r_.type, rows_of(shape, r_.value_dim), r_.spacing);
        if (r_.has_lse) args_.lse = buffers_.make(HALATION_F32, shape, r_.spacing);
        if (r_.query_scales != Scales::none)
            args_.q_scale = buffers_.make(HALATION_F32,
                                          r_.query_scales == Scales::token
                                              ? Shape{starts.back() + r_.spare_tokens, r_.heads}
                                              : Shape{r_.query_scales == Scales::head ? r_.heads : 1},
                                          r_.spacing);

        const reference::Attention attention(args_);
        for (const reference::RowIndex &index : attention.all_rows()) {
            const reference::RowIndex drawn{index.request, r_.token_identity(index.request, index.token),
                                            index.head};
            fill_row(attention.address_in(q, index), q.dtype, r_.latent(), kQueries, drawn);
            if (r_.rope_dim > 0)
                fill_row(attention.address_in(args_.q_pe, index), q.dtype, r_.rope_dim, kQueryRope, drawn);
            if (r_.query_scales == Scales::token)
                store(address(args_.q_scale, {attention.token_number(index), index.head}), HALATION_F32,
                      0.5 + uniform(mix({kScales, r_.identity(index.request), drawn.token, index.head})));
            else if (r_.query_scales != Scales::none)
                store(address(args_.q_scale, {index.head}), HALATION_F32,
                      0.5 + uniform(mix({kScales, index.head})));
        }
    }

    void add_biases() {
        std::vector<double> sinks, slopes;
        for (int64_t head = 0; head < r_.heads; head++) {
            sinks.push_back(10 * uniform(mix({r_.seed, kSinks, head})) - 3);
            slopes.push_back(std::exp2(-8.0 * static_cast<double>(head + 1) / static_cast<double>(r_.heads)));
        }
        if (r_.sinks) args_.sinks = buffers_.floats(sinks, r_.per_head_type);
        if (r_.alibi) args_.alibi_slopes = buffers_.floats(slopes, r_.per_head_type);
    }

    // `shown` is a pattern's verdict, if there is one.
    double mask_value(uint64_t key, std::optional<bool> shown) const {
        const double lowest = r_.mask == HALATION_F16 ? -INFINITY : -3.3e38;
        const std::array<double, 3> hiding{-INFINITY, lowest, r_.mask == HALATION_F16 ? -INFINITY : -2e30};
        const double draw = uniform(key);
        const bool hides = shown ? !*shown : draw < 0.3;
        if (r_.mask == HALATION_BOOL) return hides ? 0 : 1;
        return hides ? hiding.at(key % hiding.size()) : shown ? 0 : 6 * draw - 4;
    }

    void add_mask() {
        Shape shape{r_.mask_per_request ? r_.batch() : 1, r_.mask_per_head ? r_.heads : 1,
                    r_.mask_per_token ? most(r_.q_lens) + 1 : 1,
                    r_.mask_width > 0 ? r_.mask_width : room() + 3};
        if (r_.mask_by_columns) std::swap(shape[2], shape[3]);
        halation_tensor &mask = args_.mask = buffers_.make(r_.mask, shape, r_.spacing);
        if (r_.mask_by_columns) {
            std::swap(mask.shape[2], mask.shape[3]);
            std::swap(mask.strides[2], mask.strides[3]);
        }
        for (int64_t request = 0; request < r_.batch(); request++)
            for (int64_t head = 0; head < shape[1]; head++)
                for (int64_t token = 0; token < std::min(r_.q_lens[request], mask.shape[2]); token++)
                    for (int64_t key = 0; key < r_.kv_lens[request]; key++)
                        store(address(args_.mask, {request, head, token, key}), r_.mask,
                              mask_value(mix({r_.seed, kMask, r_.mask_per_request ? r_.identity(request) : 0,
                                              head, r_.token_identity(request, token), key}),
                                         r_.pattern ? std::optional(
                                                          r_.pattern(head, r_.position(request, token), key))
                                                    : std::nullopt));
    }

    const Recipe &r_;
    Buffers &buffers_;
    halation_attention_args &args_;
    KeyLists lists_;
    std::vector<Numbers> table_;  // each request's pages
    Bytes row_;
};

}  // namespace

halation_tensor channels_of(halation_tensor rows, int64_t first, int64_t count) {
    if (rows.data != nullptr) rows.data = static_cast<char *>(rows.data) + first * element_bytes(rows.dtype);
    rows.shape[rows.rank - 1] = count;
    return rows;
}

Case::Case(const Recipe &recipe) : recipe(recipe) { Builder(*this).build(); }

Case &Case::poison_query(int64_t request, int64_t token, int64_t channel) {
    const halation_tensor &q = recipe.keys == Keys::mla ? args.q_nope : args.q;
    store_nan(
        reference::Attention(args).address_in(q, {request, token, 0}) + channel * element_bytes(q.dtype),
        q.dtype);
    holds_nan = true;
    return *this;
}

Case &Case::poison(Side side, int64_t request, int64_t key, int64_t channel) {
    // MLA's rope, which is stored as V is, stands for its keys.
    if (recipe.keys == Keys::mla) side = side == Side::key && recipe.rope_dim > 0 ? Side::value : Side::key;
    const auto page = static_cast<int64_t>(
        reference::load(address(args.block_table, {request, key / recipe.page}), recipe.index_type));
    const auto in = [&](const halation_tensor &tensor, int64_t index) {
        return reference::cache_address(tensor, recipe.kv_layout, side, {page, key % recipe.page, 0}, index);
    };
    // Of a packed row, only a scale or a step can be NaN.
    const auto [rows, block_scale, format] = reference::side_of(args, side);
    if (format == HALATION_FORMAT_E2M1)
        store_nan(in(block_scale, 0), block_scale.dtype);
    else
        store_nan(in(rows, row_extent(format, channel)),
                  format == HALATION_FORMAT_NONE ? rows.dtype : HALATION_F16);
    holds_nan = true;
    return *this;
}

}  // namespace halation::tests
