#include "tests/reference/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "tests/reference/numbers.h"

namespace halation::reference {
namespace {

using support::is_present;

constexpr double kHidden = -std::numeric_limits<double>::infinity();
// Bounds the memory for logits.
constexpr int64_t kRowsAtOnce = 32;

double dot(const std::vector<double> &a, const std::vector<double> &b) {
    std::array<double, 8> sums{};  // several, so that the additions need not wait for each other
    size_t n = 0;
    for (; n + sums.size() <= a.size(); n += sums.size())
        for (size_t lane = 0; lane < sums.size(); lane++) sums[lane] += a[n + lane] * b[n + lane];
    double total = 0;
    for (; n < a.size(); n++) total += a[n] * b[n];
    for (const double sum : sums) total += sum;
    return total;
}

// Turns logits into weights, and returns their log-sum-exp. The weights do not go through that sum,
// since even a double rounds its logarithm away beside a huge peak.
double softmax(std::vector<double> &logits, double sink) {
    double peak = sink;
    for (const double logit : logits) peak = std::max(peak, logit);
    const auto weight_of = [&](double logit) { return logit == kHidden ? 0 : std::exp(logit - peak); };
    double total = weight_of(sink);
    for (double &logit : logits) total += logit = weight_of(logit);
    if (total == 0) return kHidden;
    for (double &weight : logits) weight /= total;
    return peak + std::log(total);
}

void accumulate(Row &row, double weight, const std::vector<double> &value) {
    for (size_t d = 0; d < value.size(); d++) {
        row.out[d] += weight * value[d];
        row.magnitude[d] += weight * std::abs(value[d]);
    }
}

Row empty_row(int64_t dim) { return {std::vector<double>(dim), std::vector<double>(dim), kHidden}; }

// The natural logarithm of the caller's base.
double lse_unit(int32_t base) { return base == HALATION_LSE_BASE_2 ? std::log(2.0) : 1.0; }

int64_t last_extent(const halation_tensor &tensor) {
    return tensor.rank > 0 ? tensor.shape[tensor.rank - 1] : 0;
}

}  // namespace

Attention::Attention(const halation_attention_args &args, Locate locate)
    : args_(args),
      locate_(std::move(locate)),
      key_dim_(last_extent(queries()) + last_extent(args.q_pe)),
      scale_(args.has_scale != 0 ? args.scale : 1 / std::sqrt(static_cast<double>(key_dim_))) {}

double Attention::number(const halation_tensor &tensor, std::initializer_list<int64_t> indices) const {
    return load(locate_(address(tensor, indices)), tensor.dtype);
}

int64_t Attention::integer(const halation_tensor &tensor, std::initializer_list<int64_t> indices) const {
    return static_cast<int64_t>(number(tensor, indices));
}

int64_t Attention::requests() const {
    return is_present(args_.q_indptr) ? args_.q_indptr.shape[0] - 1 : queries().shape[0];
}

int64_t Attention::heads() const {
    return queries().shape[queries().rank == 4 && args_.layout == HALATION_BSHD ? 2 : 1];
}

int64_t Attention::q_len(int64_t request) const {
    if (queries().rank == 4) return queries().shape[args_.layout == HALATION_BSHD ? 1 : 2];
    if (!is_present(args_.q_indptr)) return 1;
    return integer(args_.q_indptr, {request + 1}) - integer(args_.q_indptr, {request});
}

bool Attention::is_by_slot() const {
    return is_present(cached_keys()) && !is_present(args_.block_table) && !is_present(args_.kv_indptr);
}

int64_t Attention::kv_len(int64_t request) const {
    if (is_by_slot()) return cached_keys().shape[0] * page_size(cached_keys(), args_.kv_layout);
    if (is_present(args_.kv_lens)) return integer(args_.kv_lens, {request});
    if (!is_present(args_.kv_indptr)) return args_.k.shape[args_.layout == HALATION_BSHD ? 1 : 2];
    const int64_t entries = integer(args_.kv_indptr, {request + 1}) - integer(args_.kv_indptr, {request});
    if (is_present(args_.k) || entries == 0) return entries;
    const int64_t page = page_size(cached_keys(), args_.kv_layout);
    return (entries - 1) * page +
           (is_present(args_.kv_last_page_len) ? integer(args_.kv_last_page_len, {request}) : page);
}

int64_t Attention::kv_head_of(int64_t head) const {
    if (is_mla()) return 0;
    const bool tokens_first = is_present(args_.k) ? args_.k.rank == 4 && args_.layout == HALATION_BSHD
                                                  : args_.kv_layout == HALATION_KV_NHD;
    const int64_t kv_heads = (is_present(args_.k) ? args_.k : args_.k_cache).shape[tokens_first ? 2 : 1];
    return head / (heads() / kv_heads);
}

int64_t Attention::value_dim() const { return last_extent(args_.out); }

std::vector<RowIndex> Attention::all_rows() const {
    std::vector<RowIndex> indices;
    for (int64_t request = 0; request < requests(); request++)
        for (int64_t head = 0, tokens = q_len(request); head < heads(); head++)
            for (int64_t token = 0; token < tokens; token++) indices.push_back({request, token, head});
    return indices;
}

unsigned char *Attention::address_in(const halation_tensor &tensor, const RowIndex &index) const {
    const auto [request, token, head] = index;
    if (queries().rank == 4)
        return args_.layout == HALATION_BSHD ? address(tensor, {request, token, head})
                                             : address(tensor, {request, head, token});
    return address(tensor, {token_number(index), head});
}

int64_t Attention::token_number(const RowIndex &index) const {
    return index.token +
           (is_present(args_.q_indptr) ? integer(args_.q_indptr, {index.request}) : index.request * q_len(0));
}

int64_t Attention::position_of(const RowIndex &index) const {
    return index.token + (is_present(args_.q_positions) ? integer(args_.q_positions, {index.request})
                                                        : kv_len(index.request) - q_len(index.request));
}

bool Attention::in_window(int64_t position, int64_t key) const {
    if (args_.causal != 0 && key > position) return false;
    if (args_.window_left >= 0 && position - key > args_.window_left) return false;
    return args_.window_right < 0 || key - position <= args_.window_right;
}

std::vector<int> Attention::times_seen(const RowIndex &index) const {
    const int64_t keys = kv_len(index.request), token = token_number(index), position = position_of(index);
    const bool listed = is_present(args_.key_lists), ranged = is_present(args_.key_ranges);
    std::vector<int> times(keys, listed ? 0 : 1);
    const int64_t entries = is_present(args_.key_list_lens) ? integer(args_.key_list_lens, {token})
                                                            : last_extent(args_.key_lists);
    for (int64_t n = 0; n < entries; n++) {
        const int64_t first = integer(args_.key_lists, {token, kv_head_of(index.head), n}) * args_.key_run;
        for (int64_t key = first; first >= 0 && key < std::min(first + args_.key_run, keys); key++)
            times[key]++;
    }
    const int64_t begin = ranged ? integer(args_.key_ranges, {token, 0}) : 0,
                  end = ranged ? integer(args_.key_ranges, {token, 1}) : keys;
    for (int64_t key = 0; key < keys; key++)
        if (key < begin || key >= end || !in_window(position, key)) times[key] = 0;
    return times;
}

Slot Attention::slot_of(int64_t request, int64_t key, int64_t kv_head) const {
    const int64_t size = page_size(cached_keys(), args_.kv_layout);
    if (is_by_slot()) return {key / size, key % size, kv_head};
    const int64_t page = is_present(args_.block_table)
                             ? integer(args_.block_table, {request, key / size})
                             : integer(args_.kv_indices, {integer(args_.kv_indptr, {request}) + key / size});
    return {page, key % size, kv_head};
}

void Attention::load_stored(const StoredSide &side,
                            const std::function<unsigned char *(const halation_tensor &)> &find,
                            double *values) const {
    const auto on_host = [&](const halation_tensor &tensor) {
        return static_cast<unsigned char *>(const_cast<void *>(locate_(find(tensor))));  // it is only read
    };
    decode(side.row(on_host), side.channels(), values);
}

void Attention::load_cached(Side side, const Slot &slot, int64_t count, double *values) const {
    const StoredSide stored = side_of(args_, side);
    const auto find = [&](const halation_tensor &cache, int64_t d = 0) {
        return cache_address(cache, args_.kv_layout, side, slot, d);
    };
    if (args_.kv_layout != HALATION_KV_BLOCKED || is_mla())
        load_stored(stored, find, values);
    else
        for (int64_t d = 0; d < count; d++)
            values[d] = load(locate_(find(stored.rows, d)), stored.rows.dtype);
    const halation_tensor &scales =
        side == Side::key || (is_mla() && !is_present(args_.k_block_scale)) ? args_.k_scale : args_.v_scale;
    if (!is_present(scales)) return;
    const double scale = load(locate_(scale_address(scales, args_.kv_layout, slot)), scales.dtype);
    for (int64_t d = 0; d < count; d++) values[d] *= scale;
}

void Attention::load_contiguous(Side side, int64_t request, int64_t key, int64_t kv_head,
                                std::vector<double> &row) const {
    const int64_t number = args_.k.rank == 3 ? integer(args_.kv_indptr, {request}) + key : 0;
    const auto find = [&](const halation_tensor &tensor) {
        if (tensor.rank == 3) return address(tensor, {number, kv_head});
        return args_.layout == HALATION_BSHD ? address(tensor, {request, key, kv_head})
                                             : address(tensor, {request, kv_head, key});
    };
    load_stored(side_of(args_, side), find, row.data());
    const halation_tensor &scales = side == Side::key ? args_.k_scale : args_.v_scale;
    if (!is_present(scales)) return;
    // Only selection's ragged keys, of one head, have a scale each.
    const int64_t index = args_.k.rank == 3 && args_.k.shape[1] == 1 ? number : kv_head;
    const double scale = load(locate_(scale_address(scales, HALATION_KV_NHD, {0, 0, index})), scales.dtype);
    for (double &channel : row) channel *= scale;
}

void Attention::load_token(Side side, int64_t request, int64_t key, int64_t kv_head,
                           std::vector<double> &row) const {
    if (is_present(args_.k)) return load_contiguous(side, request, key, kv_head, row);
    const auto count = static_cast<int64_t>(row.size());
    const Slot slot = slot_of(request, key, kv_head);
    if (!is_mla()) return load_cached(side, slot, count, row.data());
    const int64_t latent = side_of(args_, Side::key).channels();
    load_cached(Side::key, slot, latent, row.data());
    if (count > latent) load_cached(Side::value, slot, count - latent, row.data() + latent);
}

std::vector<double> Attention::load_query(const RowIndex &index) const {
    std::vector<double> query(key_dim_);
    const int64_t first_part = last_extent(queries());
    load_row(locate_(address_in(queries(), index)), queries().dtype, first_part, query.data());
    if (is_present(args_.q_pe))
        load_row(locate_(address_in(args_.q_pe, index)), args_.q_pe.dtype, key_dim_ - first_part,
                 query.data() + first_part);
    const halation_tensor &scales = args_.q_scale;
    if (!is_present(scales)) return query;
    const double scale =
        scales.rank == 2 ? number(scales, {token_number(index), index.head}) : number(scales, {index.head});
    for (double &channel : query) channel *= scale;
    return query;
}

double Attention::logit(double product, const RowIndex &index, int64_t position, int64_t key) const {
    double s = scale_ * product;
    if (args_.softcap > 0) s = args_.softcap * std::tanh(s / args_.softcap);
    if (is_present(args_.alibi_slopes))
        s -= number(args_.alibi_slopes, {index.head}) * static_cast<double>(std::abs(position - key));
    if (!is_present(args_.mask)) return s;
    const double mask = number(args_.mask, {index.request, index.head, index.token, key});
    if (args_.mask.dtype == HALATION_BOOL) return mask != 0 ? s : kHidden;
    return mask > -1e30 ? s + mask : kHidden;
}

std::vector<double> Attention::products(const RowIndex &index) const {
    const std::vector<int> times = times_seen(index);
    const std::vector<double> query = load_query(index);
    std::vector<double> found(times.size(), kHidden), token(key_dim_);
    for (size_t key = 0; key < times.size(); key++) {
        if (times[key] == 0) continue;
        load_token(Side::key, index.request, static_cast<int64_t>(key), kv_head_of(index.head), token);
        found[key] = dot(query, token);
    }
    return found;
}

void Attention::attend(const RowIndex *indices, int64_t count, Row *rows) const {
    const int64_t request = indices->request, kv_head = kv_head_of(indices->head), keys = kv_len(request);
    std::vector<std::vector<double>> queries, logits(count, std::vector<double>(keys, kHidden));
    std::vector<int64_t> positions;
    std::vector<std::vector<int>> times;
    for (int64_t n = 0; n < count; n++) {
        queries.push_back(load_query(indices[n]));
        positions.push_back(position_of(indices[n]));
        times.push_back(times_seen(indices[n]));
    }

    // A key that no row sees is not loaded: it, and its entry in the table, may be anything.
    std::vector<int64_t> seen;
    std::vector<double> token(key_dim_);
    for (int64_t key = 0; key < keys; key++) {
        for (int64_t n = 0; n < count; n++) {
            if (times[n][key] == 0) continue;
            if (seen.empty() || seen.back() != key) {
                seen.push_back(key);
                load_token(Side::key, request, key, kv_head, token);
            }
            logits[n][key] = logit(dot(queries[n], token), indices[n], positions[n], key);
            if (times[n][key] > 1) logits[n][key] += std::log(times[n][key]);
        }
    }
    for (int64_t n = 0; n < count; n++) {
        rows[n] = empty_row(value_dim());
        rows[n].lse =
            softmax(logits[n], is_present(args_.sinks) ? number(args_.sinks, {indices[n].head}) : kHidden);
    }
    const std::vector<std::vector<double>> &weights = logits;
    token.resize(value_dim());
    for (const int64_t key : seen) {
        load_token(Side::value, request, key, kv_head, token);
        for (int64_t n = 0; n < count; n++)
            if (weights[n][key] != 0) accumulate(rows[n], weights[n][key], token);
    }
    for (int64_t n = 0; n < count; n++) rows[n].lse /= lse_unit(args_.lse_base);
}

std::vector<Row> Attention::rows(const std::vector<RowIndex> &indices) const {
    std::vector<Row> rows(indices.size());
    for (size_t first = 0; first < indices.size();) {
        int64_t count = 1;
        while (count < kRowsAtOnce && first + count < indices.size() &&
               indices[first + count].request == indices[first].request &&
               kv_head_of(indices[first + count].head) == kv_head_of(indices[first].head))
            count++;
        attend(&indices[first], count, &rows[first]);
        first += count;
    }
    return rows;
}

Row merge_row(const halation_merge_args &args, int64_t token, int64_t head) {
    const double unit = lse_unit(args.lse_base);
    std::vector<double> weights, value(last_extent(args.outs));
    std::vector<const unsigned char *> outs;
    const auto add = [&](const unsigned char *out, const unsigned char *lse) {
        const double logit = unit * load(lse, HALATION_F32);
        weights.push_back(std::isinf(logit) ? kHidden : logit);
        outs.push_back(out);
    };
    if (args.outs.rank == 3) add(address(args.outs, {token, head}), address(args.lses, {token, head}));
    for (int64_t state = 0; args.outs.rank == 4 && state < args.outs.shape[0]; state++)
        add(address(args.outs, {state, token, head}), address(args.lses, {state, token, head}));
    if (is_present(args.other_out))
        add(address(args.other_out, {token, head}), address(args.other_lse, {token, head}));
    Row row = empty_row(last_extent(args.outs));
    row.lse = softmax(weights, kHidden);
    for (size_t state = 0; state < outs.size(); state++) {
        if (weights[state] == 0) continue;
        load_row(outs[state], args.outs.dtype, last_extent(args.outs), value.data());
        accumulate(row, weights[state], value);
    }
    row.lse /= unit;
    return row;
}

}  // namespace halation::reference
