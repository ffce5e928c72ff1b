#include "bench/benchmark/problem.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "bench/benchmark/sparsity.h"
#include "tests/reference/accuracy.h"
#include "tests/reference/selection.h"

namespace halation::benchmarks {
namespace {

using namespace support;
using Args = halation_attention_args;
using Fill = Arena::Fill;

// Several times any GPU's L2, so that every call reads from memory.
constexpr int64_t kRotationBytes = int64_t{256} << 20;
constexpr int64_t kMostCopies = 1024;

int64_t divide_up(int64_t x, int64_t by) { return (x + by - 1) / by; }
int64_t sum(const std::vector<int64_t> &values) {
    return std::accumulate(values.begin(), values.end(), int64_t{0});
}
int64_t most(const std::vector<int64_t> &values) { return *std::max_element(values.begin(), values.end()); }

std::vector<int64_t> indptr_of(const std::vector<int64_t> &counts) {
    std::vector<int64_t> indptr(counts.size() + 1);
    std::partial_sum(counts.begin(), counts.end(), indptr.begin() + 1);
    return indptr;
}

Shape token_shape(const Workload &w, const std::vector<int64_t> &lengths, int64_t heads, int64_t dim) {
    if (!w.layout) return {sum(lengths), heads, dim};
    return *w.layout == HALATION_BSHD ? Shape{w.batch(), lengths[0], heads, dim}
                                      : Shape{w.batch(), heads, lengths[0], dim};
}

// A view of some of the last dimension, as elements of `type` if there is one. An absent tensor, or no
// channels, gives an absent one.
halation_tensor channels(halation_tensor tensor, int64_t first, int64_t count,
                         int32_t type = HALATION_DTYPE_NONE) {
    if (!is_present(tensor) || count == 0) return {};
    const int64_t bytes = element_bytes(tensor.dtype);
    tensor.data = static_cast<unsigned char *>(tensor.data) + first * bytes;
    tensor.shape[tensor.rank - 1] = count;
    if (type != HALATION_DTYPE_NONE) tensor.dtype = type;
    for (int n = 0; n + 1 < tensor.rank; n++)
        tensor.strides[n] = tensor.strides[n] * bytes / element_bytes(tensor.dtype);
    return tensor;
}

}  // namespace

Problem::Problem(Workload workload, Target target)
    : workload_(std::move(workload)), target_(std::move(target)) {
    const Workload &w = workload_;
    const int64_t input_bytes = w.cache_bytes() + sum(w.q_lens) * w.heads * w.key_dim * element_bytes(w.type);
    if (target_.is_gpu()) copies_ = std::min(divide_up(kRotationBytes, input_bytes), kMostCopies);
    // The keys come first, since a pure read starts there.
    if (w.page > 0)
        add_paged_keys();
    else
        add_contiguous_keys();
    add_queries();
    add_sparsity();
}

void Problem::add(Field field, int32_t type, const Shape &shape, int64_t copies, Fill fill) {
    sections_.emplace_back(field, arena_.add(type, shape, copies, fill));
}

void Problem::add_indices(Field field, const std::vector<int64_t> &values) {
    const auto make = [values](int64_t) { return std::vector<int32_t>(values.begin(), values.end()); };
    sections_.emplace_back(
        field, arena_.add(HALATION_I32, {static_cast<int64_t>(values.size())}, 1, Fill::given, make));
}

// The shape's last extent counts channels.
void Problem::add_side(Field field, bool of_keys, Shape shape, int64_t copies) {
    const stored::Stored &side = of_keys ? workload_.k_stored : workload_.v_stored;
    const int64_t channels = std::exchange(shape.back(), row_extent(side.format, shape.back()));
    add(field, side.type, shape, copies, side.type == HALATION_U8 ? Fill::steps : Fill::normal);
    if (side.block == 0) return;
    shape.back() = channels / side.block;
    add(of_keys ? &Args::k_block_scale : &Args::v_block_scale, side.scale_type, shape, copies,
        Fill::near_one);
}

// A token's latent and rope are one row, as engines keep them. F32 block scales lie between the two.
void Problem::add_latents(int64_t pages) {
    const Workload &w = workload_;
    const stored::Stored &latent = w.k_stored;
    if (latent.is_plain())
        return add(&Args::ckv_cache, latent.type, {pages, w.page, w.key_dim}, 1, Fill::normal);
    if (latent.format != HALATION_FORMAT_NONE) {
        add_side(&Args::ckv_cache, true, {pages, w.page, w.latent_dim()}, 1);
        if (w.rope_dim > 0) add_side(&Args::kpe_cache, false, {pages, w.page, w.rope_dim}, 1);
        return;
    }
    const bool holds_scales = latent.scale_type == HALATION_F32;
    const int64_t row = (holds_scales ? latent.bytes_of(w.latent_dim()) : w.latent_dim()) + 2 * w.rope_dim;
    add(&Args::ckv_cache, latent.type, {pages, w.page, row}, 1, Fill::any_float);
    if (!holds_scales)
        add(&Args::k_block_scale, latent.scale_type,
            {pages, w.page, divide_up(w.latent_dim() / latent.block, 4) * 4}, 1, Fill::near_one);
}

void Problem::view_latents(Args &args) const {
    const Workload &w = workload_;
    const halation_tensor rows = args.ckv_cache;
    if (w.k_stored.format != HALATION_FORMAT_NONE) return;
    const int64_t rope_extent = w.rope_dim * element_bytes(w.v_stored.type) / element_bytes(rows.dtype);
    args.ckv_cache = channels(rows, 0, w.latent_dim());
    args.kpe_cache = channels(rows, rows.shape[2] - rope_extent, w.rope_dim, w.v_stored.type);
    if (w.k_stored.block == 0) return;
    const int64_t blocks = w.latent_dim() / w.k_stored.block;
    args.k_block_scale = is_present(args.k_block_scale)
                             ? channels(args.k_block_scale, 0, blocks)
                             : channels(rows, w.latent_dim(), blocks, HALATION_F32);
}

void Problem::add_contiguous_keys() {
    const Workload &w = workload_;
    add_side(&Args::k, true, token_shape(w, w.kv_lens, w.kv_heads, w.key_dim), copies_);
    if (!w.v_in_k) add_side(&Args::v, false, token_shape(w, w.kv_lens, w.kv_heads, w.value_dim), copies_);
    add_scales({1});
    if (!w.layout) add_indices(&Args::kv_indptr, indptr_of(w.kv_lens));
}

// The copies share one cache, as the requests of an engine do, and have tables of their own.
void Problem::add_paged_keys() {
    const Workload &w = workload_;
    std::vector<int64_t> counts;
    int64_t visible = 0;
    for (int64_t request = 0; request < w.batch(); request++) {
        counts.push_back(divide_up(w.kv_lens[request], w.page));
        visible = std::max(visible, divide_up(w.visible_keys(request), w.page) + 1);
    }
    // Under a short window, the next copy can read the pages that lie outside this one's.
    const bool interleaved = w.window >= 0 && w.listed == 0 && w.mask == HALATION_DTYPE_NONE &&
                             visible * copies_ <= *std::min_element(counts.begin(), counts.end());
    const int64_t shift = interleaved ? visible : sum(counts), pages = sum(counts) + (copies_ - 1) * shift;

    if (w.mla) {
        add_latents(pages);
        add_scales({pages, w.page, 1});
    } else {
        const CacheShapes shapes =
            cache_shapes(w.kv_layout, w.k_stored.type, pages, w.page, w.kv_heads, w.key_dim, w.value_dim);
        add_side(&Args::k_cache, true, shapes.k, 1);
        if (!w.v_in_k && w.top_k == 0) add_side(&Args::v_cache, false, shapes.v, 1);
        add_scales(shapes.scales);
    }
    if (!w.by_slot) add_table(counts, pages, shift);
}

void Problem::add_scales(const Shape &for_each_token) {
    const Workload &w = workload_;
    const Shape shape =
        w.scales == kTokenScales ? for_each_token : Shape{w.scales == kHeadScales ? w.kv_heads : 1};
    if (w.k_stored.is_quantized()) add(&Args::k_scale, HALATION_F32, shape, 1, Fill::near_one);
    if (w.v_stored.is_quantized() && !w.values_lie_in_keys() && w.top_k == 0)
        add(&Args::v_scale, HALATION_F32, shape, 1, Fill::near_one);
}

void Problem::add_table(const std::vector<int64_t> &counts, int64_t pages, int64_t shift) {
    const Workload &w = workload_;
    const int64_t width = w.csr ? 0 : most(counts);
    const auto make = [counts, pages, shift, width, order = std::vector<int32_t>()](int64_t copy) mutable {
        if (order.empty()) {
            order.resize(pages);
            std::iota(order.begin(), order.end(), 0);
            std::shuffle(order.begin(), order.end(), std::mt19937(1));
        }
        std::vector<int32_t> table;
        auto next = order.begin() + copy * shift;
        for (const int64_t count : counts) {
            table.insert(table.end(), next, next + count);
            table.insert(table.end(), std::max<int64_t>(width - count, 0), -1);
            next += count;
        }
        return table;
    };
    const Shape shape = w.csr ? Shape{sum(counts)} : Shape{w.batch(), width};
    sections_.emplace_back(w.csr ? &Args::kv_indices : &Args::block_table,
                           arena_.add(HALATION_I32, shape, copies_, Fill::given, make));
    if (!w.csr) return add_indices(&Args::kv_lens, w.kv_lens);
    add_indices(&Args::kv_indptr, indptr_of(counts));
    std::vector<int64_t> last = w.kv_lens;
    for (int64_t &length : last) length = (length - 1) % w.page + 1;
    if (w.page > 1) add_indices(&Args::kv_last_page_len, last);
}

void Problem::add_queries() {
    const Workload &w = workload_;
    const auto shape_with = [&](int64_t dim) { return token_shape(w, w.q_lens, w.heads, dim); };
    if (w.mla) {
        add(&Args::q_nope, w.type, shape_with(w.latent_dim()), copies_, Fill::normal);
        if (w.rope_dim > 0) add(&Args::q_pe, w.type, shape_with(w.rope_dim), copies_, Fill::normal);
    } else {
        add(&Args::q, w.type, shape_with(w.key_dim), copies_, Fill::normal);
    }
    if (!w.layout && most(w.q_lens) > 1) add_indices(&Args::q_indptr, indptr_of(w.q_lens));
    if (w.sinks) add(&Args::sinks, HALATION_F32, {w.heads}, 1, Fill::normal);
    if (w.alibi) add(&Args::alibi_slopes, HALATION_F32, {w.heads}, 1, Fill::near_one);
    if (w.top_k > 0) {
        index_weights_ = arena_.add(HALATION_F32, {sum(w.q_lens), w.heads}, 1, Fill::normal);
        chosen_ = arena_.add(HALATION_I32, {sum(w.q_lens), 1, w.top_k}, copies_, Fill::nothing);
        return;
    }
    Shape out = shape_with(w.value_dim);
    if (is_fp8(w.type)) add(&Args::q_scale, HALATION_F32, {1}, 1, Fill::near_one);
    add(&Args::out, w.result_type(), out, copies_, Fill::nothing);
    out.pop_back();
    if (w.lse) add(&Args::lse, HALATION_F32, out, copies_, Fill::nothing);
}

void Problem::add_sparsity() {
    const Workload &w = workload_;
    const auto add_given = [&](Field field, int32_t type, const Shape &shape, int64_t copies, auto make) {
        sections_.emplace_back(field, arena_.add(type, shape, copies, Fill::given, make));
    };
    if (w.mask != HALATION_DTYPE_NONE)
        add_given(&Args::mask, w.mask, {1, 1, w.q_lens[0], w.kv_lens[0]}, 1,
                  [&w](int64_t) { return mask_of(w); });
    else if (w.chunk > 0)
        add_given(&Args::key_ranges, HALATION_I32, {sum(w.q_lens), 2}, 1,
                  [&w](int64_t) { return key_ranges_of(w); });
    if (w.listed > 0)
        add_given(&Args::key_lists, HALATION_I32, {sum(w.q_lens), 1, w.listed}, copies_,
                  [&w](int64_t copy) { return key_lists_of(w, copy * sum(w.kv_lens)); });
}

halation_select_args Problem::selection(int64_t copy) const {
    halation_select_args selection = selection_of(args(copy));
    selection.index_weights = arena_.tensor(index_weights_, copy);
    selection.key_lists = arena_.tensor(chosen_, copy);
    selection.top_k = workload_.top_k;
    return selection;
}

Args Problem::args(int64_t copy) const {
    const Workload &w = workload_;
    Args args;
    halation_attention_args_init(&args);
    for (const auto &[field, section] : sections_) args.*field = arena_.tensor(section, copy);
    if (w.mla) {
        view_latents(args);
        args.scale = 1 / std::sqrt(192.F);  // DeepSeek's
        args.has_scale = 1;
    }
    if (w.v_in_k) {
        args.v = channels(args.k, 0, w.value_dim);
        args.v_cache = channels(args.k_cache, 0, w.value_dim);
        args.v_scale = args.k_scale;
    }
    if (is_present(args.q_indptr)) args.max_q_len = static_cast<int32_t>(most(w.q_lens));
    args.rope_is_value = w.rope_is_value ? 1 : 0;
    args.layout = w.layout.value_or(args.layout);
    args.kv_layout = w.kv_layout;
    args.k_format = w.k_stored.format;
    args.v_format = w.v_stored.format;
    const bool masked = w.mask != HALATION_DTYPE_NONE;
    args.causal = masked || w.by_slot ? 0 : w.causal;
    args.window_left = masked ? -1 : w.window;
    args.softcap = w.softcap;
    args.batch_invariant = w.batch_invariant;
    args.chunk_invariant = w.chunk_invariant;
    return args;
}

// The first and last requests and heads, then random ones while the reference stays quick.
void Problem::choose_sample(const reference::Attention &attention) {
    const Workload &w = workload_;
    constexpr int kMostGroups = 16;
    int64_t budget = w.kv_layout == HALATION_KV_BLOCKED ? 10'000'000 : 100'000'000;  // multiply-adds
    std::mt19937 random(2);
    const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
    const int64_t group = w.heads / w.kv_heads;
    for (int n = 0; n < kMostGroups && (budget > 0 || (n < 2 && w.batch() > 1)); n++) {
        const int64_t request = n == 0 ? 0 : n == 1 ? w.batch() - 1 : below(w.batch());
        const int64_t head = n == 0 ? 0 : n == 1 ? w.heads - 1 : below(w.heads);
        const int64_t neighbour = head / group * group + below(group), tokens = attention.q_len(request);
        // The first tokens average few keys, and their large results would drown the others' errors.
        sample_.push_back({request, tokens / 8 + below(tokens - tokens / 8), head});
        sample_.push_back({request, tokens - 1 - (n < 2 ? 0 : below((tokens + 1) / 2)), neighbour});
        budget -= 3 * w.visible_keys(request) * (w.key_dim + w.value_dim);
    }
}

void Problem::materialize(const CopyOnDevice &copy) {
    const Args shapes = args(0);
    const halation_context context = target_.context();
    size_t workspace_bytes = 0;
    // These refuse a bad workload.
    const halation_select_args selecting = workload_.top_k > 0 ? selection(0) : halation_select_args{};
    check(workload_.top_k > 0 ? halation_select_workspace(&selecting, &context, &workspace_bytes)
                              : halation_attention_workspace(&shapes, &context, &workspace_bytes));
    arena_.materialize(target_, copies_ * read_stride(), copy);
    if (workload_.top_k > 0) return;

    const Args first = args(0);
    const reference::Attention attention(first, [&](const void *address) { return arena_.locate(address); });
    choose_sample(attention);
    expected_ = attention.rows(sample_);
    for (const reference::RowIndex &index : sample_) {
        out_rows_.push_back(attention.address_in(first.out, index));
        if (workload_.lse) lse_rows_.push_back(attention.address_in(first.lse, index));
    }
}

// Of the first token's list.
void Problem::check_selection() const {
    const halation_select_args first = selection(0);
    std::vector<int32_t> chosen(first.top_k);
    target_.device().download(chosen.data(), first.key_lists.data, sizeof(int32_t) * chosen.size(), nullptr);
    const auto locate = [&](const void *address) { return arena_.locate(address); };
    const std::string fault =
        reference::selection_fault(reference::Attention(args(0), locate), 0, 0,
                                   static_cast<const float *>(locate(first.index_weights.data)), chosen);
    if (!fault.empty()) fail(HALATION_INTERNAL_ERROR, "wrong result: ", fault);
}

void Problem::spoil_results() const {
    if (const Bytes none(sizeof(int32_t) * workload_.top_k, 0xff); !none.empty())
        target_.device().upload(selection(0).key_lists.data, none.data(), none.size(), nullptr);
    const Bytes nan(workload_.value_dim * element_bytes(workload_.result_type()), 0xff);
    for (void *row : out_rows_) target_.device().upload(row, nan.data(), nan.size(), nullptr);
}

double Problem::check_results() const {
    if (workload_.top_k > 0) {
        check_selection();
        return 0;
    }
    reference::Accuracy accuracy(args(0), !target_.is_gpu());
    Bytes out(workload_.value_dim * element_bytes(workload_.result_type()));
    float lse = 0;
    for (size_t n = 0; n < sample_.size(); n++) {
        target_.device().download(out.data(), out_rows_[n], out.size(), nullptr);
        if (workload_.lse) target_.device().download(&lse, lse_rows_[n], sizeof lse, nullptr);
        accuracy.add(sample_[n], expected_[n], out.data(), workload_.lse ? &lse : nullptr);
    }
    if (!accuracy.fault().empty()) fail(HALATION_INTERNAL_ERROR, "wrong result: ", accuracy.fault());
    return accuracy.relative_l2();
}

}  // namespace halation::benchmarks
