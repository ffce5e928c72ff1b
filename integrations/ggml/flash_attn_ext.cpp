#include "flash_attn_ext.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "unified_cache.h"

namespace halation::ggml {
namespace {

[[noreturn]] void refuse(const std::string &reason) { throw Error(HALATION_UNSUPPORTED, reason); }

struct Storage {
    halation_dtype dtype;
    halation_cache_format format = HALATION_FORMAT_NONE;
};

Storage storage_of(ggml_type type) {
    switch (type) {
        case GGML_TYPE_F32:
            return {HALATION_F32};
        case GGML_TYPE_F16:
            return {HALATION_F16};
        case GGML_TYPE_BF16:
            return {HALATION_BF16};
        case GGML_TYPE_Q8_0:
            return {HALATION_U8, HALATION_FORMAT_Q8_0};
        case GGML_TYPE_Q4_0:
            return {HALATION_U8, HALATION_FORMAT_Q4_0};
#ifdef HALATION_GGML_HAS_FP8
        case GGML_TYPE_F8_E4M3:
            return {HALATION_F8_E4M3FN};
#endif
        default:
            refuse(std::string("it has no kernel for the type ") + ggml_type_name(type));
    }
}

// ggml lists four extents innermost first, and counts strides in bytes.
halation_tensor view_of(const ggml_tensor &tensor) {
    const Storage storage = storage_of(tensor.type);
    const size_t element = storage.format == HALATION_FORMAT_NONE ? ggml_type_size(tensor.type) : 1;
    if (tensor.nb[0] != ggml_type_size(tensor.type))
        refuse(std::string("the rows of ") + tensor.name + " are not contiguous");
    const auto in_elements = [&](size_t bytes) { return static_cast<int64_t>(bytes / element); };
    return view(
        tensor.data, storage.dtype,
        {tensor.ne[3], tensor.ne[2], tensor.ne[1], in_elements(ggml_row_size(tensor.type, tensor.ne[0]))},
        {in_elements(tensor.nb[3]), in_elements(tensor.nb[2]), in_elements(tensor.nb[1]), 1});
}

halation_tensor transposed(halation_tensor tensor, int first, int second) {
    std::swap(tensor.shape[first], tensor.shape[second]);
    std::swap(tensor.strides[first], tensor.strides[second]);
    return tensor;
}

// A geometric series over the largest power of two of heads. Further heads take slopes between those.
std::vector<float> alibi_slopes(int64_t heads, float max_bias) {
    const auto in_series = static_cast<int64_t>(std::exp2(std::floor(std::log2(heads))));
    std::vector<float> slopes;
    for (int64_t head = 0; head < heads; head++) {
        const double place = head < in_series ? head + 1.0 : head - in_series + 0.5;
        slopes.push_back(static_cast<float>(std::exp2(-max_bias * place / in_series)));
    }
    return slopes;
}

}  // namespace

FlashAttnExt::FlashAttnExt(const ggml_tensor &node) {
    const ggml_tensor &q = *node.src[0], &k = *node.src[1], &v = *node.src[2];
    const ggml_tensor *mask = node.src[3], *sinks = node.src[4], *rows = node.src[5];
    // An operand that a later ggml adds would change the result.
    if (std::any_of(node.src + 6, std::end(node.src), [](const ggml_tensor *operand) { return operand; }))
        refuse("it has an operand that this back end does not know");
    struct {
        float scale, max_bias, softcap;
    } parameters{};
    std::memcpy(&parameters, node.op_params, sizeof parameters);

    args_.q = view_of(q);
    args_.k = view_of(k);
    args_.v = view_of(v);
    args_.k_format = storage_of(k.type).format;
    args_.v_format = storage_of(v.type).format;
    args_.out = transposed(view_of(node), 1, 2);  // the result has its tokens before its heads
    args_.set_scale(parameters.scale);
    args_.softcap = parameters.softcap;
    args_.causal = 0;  // the mask says that, and windows and sequences too
    if (sinks != nullptr) args_.sinks = view(sinks->data, HALATION_F32, {sinks->ne[0]});
    if (mask != nullptr) apply_mask(*mask, parameters.max_bias);
    if (rows != nullptr) list_rows(*rows);
}

void FlashAttnExt::apply_mask(const ggml_tensor &mask, float max_bias) {
    halation_tensor given = view_of(mask);
    for (const int axis : {0, 1})
        if (given.shape[axis] != 1 && given.shape[axis] != args_.q.shape[axis])
            refuse("its mask repeats over groups of heads or of sequences");
    given.shape[2] = args_.q.shape[2];  // it may have spare rows
    if (max_bias <= 0) {
        args_.mask = given;
        return;
    }
    slopes_ = alibi_slopes(args_.q.shape[1], max_bias);
    alibi_tensors_ = {given, view(slopes_.data(), HALATION_F32, {args_.q.shape[1]})};
    args_.variant = "ggml_alibi";
    args_.variant_tensors = alibi_tensors_.data();
    args_.variant_tensor_count = alibi_tensors_.size();
}

// Each sequence has a list of rows of one shared cache, which is a page table with pages of one token.
void FlashAttnExt::list_rows(const ggml_tensor &rows) {
    rows_ = &rows;
    args_.kv_layout = HALATION_KV_HND;
    args_.k_cache = transposed(std::exchange(args_.k, {}), 0, 2);
    args_.v_cache = transposed(std::exchange(args_.v, {}), 0, 2);
    args_.block_table = view(nullptr, HALATION_I32, {rows.ne[1], rows.ne[0]});
    args_.kv_lens = view(nullptr, HALATION_I32, {rows.ne[1]});
}

std::string FlashAttnExt::kernel() const { return explain(args_).kernel; }

void FlashAttnExt::compute(const Context &context) const {
    if (rows_ != nullptr)
        attend_to_rows(context);
    else if (args_.mask.rank > 0 && args_.q.shape[0] == 1 && args_.mask.shape[1] == 1)
        attend_by_sequence(args_, context);
    else
        flash_attention(args_, context);
}

void FlashAttnExt::attend_to_rows(const Context &context) const {
    // A negative row is padding, which the mask hides. A page table must still name a page there.
    const auto *rows = static_cast<const int32_t *>(rows_->data);
    std::vector<int32_t> table(ggml_nelements(rows_)),
        lengths(rows_->ne[1], static_cast<int32_t>(rows_->ne[0]));
    std::transform(rows, rows + table.size(), table.begin(), [](int32_t row) { return std::max(row, 0); });
    AttentionArgs paged = args_;
    paged.block_table.data = table.data();
    paged.kv_lens.data = lengths.data();
    paged_attention(paged, context);
}

}  // namespace halation::ggml
