#include "bench/tool/case_call.h"

#include <limits>
#include <set>

#include "bench/support/words.h"
#include "runtime/abi/head_dims.h"

namespace halation::tool {
namespace {

using namespace support;

// NOLINTBEGIN(cert-err58-cpp)
const std::set<std::string> kSelectionTensors{"q",         "q_indptr",   "q_positions",      "k",
                                              "k_cache",   "k_scale",    "block_table",      "kv_lens",
                                              "kv_indptr", "kv_indices", "kv_last_page_len", "key_ranges"};
const std::set<std::string> kSelectionOptions{"top_k",        "causal",    "window_left",
                                              "window_right", "kv_layout", "format"};
// NOLINTEND(cert-err58-cpp)

void apply(const Option &option, halation_attention_args &args) {
    if (option.name == "scale") {
        args.scale = option.number();
        args.has_scale = 1;
    } else if (option.name == "softcap") {
        args.softcap = option.number();
        if (args.softcap < 0) option.must_be("0 or more");
    } else if (option.name == "causal") {
        args.causal = option.flag();
    } else if (option.name == "window_left") {
        args.window_left = option.window();
    } else if (option.name == "window_right") {
        args.window_right = option.window();
    } else if (option.name == "lse_base") {
        args.lse_base = option.choice({{"e", HALATION_LSE_BASE_E}, {"2", HALATION_LSE_BASE_2}});
    } else if (option.name == "layout") {
        args.layout = option.layout();
    } else if (option.name == "kv_layout") {
        args.kv_layout = option.kv_layout();
    } else if (option.name == "batch_invariant") {
        args.batch_invariant = option.flag();
    } else if (option.name == "chunk_invariant") {
        args.chunk_invariant = option.flag();
    } else if (option.name == "rope_is_value") {
        args.rope_is_value = option.flag();
    } else if (option.name == "max_q_len") {
        args.max_q_len = static_cast<int32_t>(option.integer(0, std::numeric_limits<int32_t>::max()));
    } else if (option.name == "key_run") {
        args.key_run =
            static_cast<int32_t>(std::min<int64_t>(option.integer(1), std::numeric_limits<int32_t>::max()));
    } else if (option.name == "k_format") {
        args.k_format = option.cache_format();
    } else if (option.name == "v_format") {
        args.v_format = option.cache_format();
    } else if (option.name != "format") {
        refuse("there is no option ", in_quotes(option.name),
               "; the options are scale, softcap, causal, window_left, window_right, lse_base, layout, "
               "kv_layout, batch_invariant, chunk_invariant, rope_is_value, max_q_len, key_run, k_format, "
               "v_format and top_k");
    }
}

halation_tensor &field_for(const std::string &name, CaseCall &call) {
    if (call.is_merge) {
        if (name != "outs" && name != "lses")
            refuse("a merge takes only outs and lses, but the file also has tensor ", in_quotes(name));
        return name == "outs" ? call.merge.outs : call.merge.lses;
    }
    if (call.is_selection) {
        if (name == "index_weights") return call.index_weights;
        if (kSelectionTensors.count(name) == 0)
            refuse("the file selects keys, since it has top_k or index_weights, and that takes no tensor ",
                   in_quotes(name));
    }
    std::string known;
    for (const auto &field : kAttentionInputs) {
        if (name == field.name) return call.attention.*field.member;
        known += internal::text(known.empty() ? "" : ", ", field.name);
    }
    refuse("attention takes no tensor ", in_quotes(name), "; it takes ", known);
}

const halation_tensor &required(const halation_tensor &tensor, const char *name, int least_rank) {
    if (!is_present(tensor)) refuse("the file has no tensor ", name);
    if (tensor.rank < least_rank)
        refuse(name, " has ", tensor.rank, " dimensions, but needs at least ", least_rank);
    return tensor;
}

int64_t value_dim(const halation_attention_args &args) {
    const AttentionKind kind = kind_of(args);
    const char *name = kind == AttentionKind::mla     ? "ckv_cache"
                       : kind == AttentionKind::paged ? "v_cache"
                                                      : "v";
    const halation_tensor &values = required(kind == AttentionKind::mla     ? args.ckv_cache
                                             : kind == AttentionKind::paged ? args.v_cache
                                                                            : args.v,
                                             name, 3);
    const bool blocked = kind == AttentionKind::paged && args.kv_layout == HALATION_KV_BLOCKED;
    const int64_t dim = row_channels(kind == AttentionKind::mla ? args.k_format : args.v_format,
                                     values.shape[values.rank - (blocked ? 2 : 1)]);
    // Checked here, since the output is allocated before the library sees the call.
    if (dim > internal::kMaxValueDim)
        refuse("the head dimension of ", name, " is ", dim, ", but the most is ", internal::kMaxValueDim);
    return args.rope_is_value != 0 && is_present(args.kpe_cache) ? dim + internal::kRopeDim : dim;
}

halation_tensor output_of(const CaseCall &call) {
    if (call.is_merge) {
        const halation_tensor &outs = required(call.merge.outs, "outs", 4);
        return packed(nullptr, outs.dtype, {outs.shape + 1, outs.shape + outs.rank});
    }
    const halation_attention_args &args = call.attention;
    const bool mla = kind_of(args) == AttentionKind::mla;
    const halation_tensor &q = required(mla ? args.q_nope : args.q, mla ? "q_nope" : "q", 3);
    Shape shape = shape_of(q);
    if (shape.back() == 0)
        refuse("the head dimension of ", mla ? "q_nope" : "q", " is 0, but the least is 1");
    shape.back() = value_dim(args);
    return packed(nullptr, is_fp8(q.dtype) ? HALATION_BF16 : q.dtype, shape);
}

}  // namespace

std::vector<halation_tensor *> CaseCall::inputs() {
    if (is_merge) return {&merge.outs, &merge.lses};
    std::vector<halation_tensor *> tensors{&index_weights};
    for (const auto &field : kAttentionInputs) tensors.push_back(&(attention.*field.member));
    return tensors;
}

std::map<std::string, halation_tensor *> CaseCall::outputs() {
    if (is_selection) return {{"key_lists", &chosen}};
    return {{"out", &out()}, {"lse", &lse()}};
}

halation_select_args CaseCall::selection() const {
    halation_select_args args = selection_of(attention);
    args.index_weights = index_weights;
    args.key_lists = chosen;
    args.top_k = top_k;
    return args;
}

void bind_case(CaseFile &file, CaseCall &call) {
    std::set<std::string> seen;
    for (const auto &[name, value] : file.options) {
        const Option option{lower_case(name), lower_case(value)};
        if (!seen.insert(option.name).second) refuse("option ", in_quotes(option.name), " is given twice");
        if (option.name == "top_k")
            call.top_k = static_cast<int32_t>(option.integer(1, internal::kMaxTopK));
        else
            apply(option, call.attention);
    }
    call.is_selection = seen.count("top_k") + file.tensors.count("index_weights") != 0;
    for (const std::string &name : seen)
        if (call.is_selection && kSelectionOptions.count(name) == 0)
            refuse("the file selects keys, since it has top_k or index_weights, and that takes no option ",
                   name);
    call.merge.lse_base = call.attention.lse_base;
    call.is_merge = !call.is_selection && file.tensors.count("outs") + file.tensors.count("lses") != 0;
    for (auto &[name, tensor] : file.tensors) {
        halation_tensor &field = field_for(name, call);
        field = packed(tensor.bytes.data(), tensor.type, tensor.shape);
    }
    if (call.is_selection) {
        if (call.top_k == 0) refuse("the file has index_weights, but no option top_k");
        const halation_tensor &q = required(call.attention.q, "q", 3);
        if (element_count(shape_of(q)) == 0 && q.shape[0] > 0)
            refuse("q has tokens, but no heads or no channels");
        call.chosen = packed(nullptr, HALATION_I32, {q.shape[0], 1, call.top_k});
        return;
    }
    call.out() = output_of(call);
    call.lse() = packed(nullptr, HALATION_F32, {call.out().shape, call.out().shape + call.out().rank - 1});
}

}  // namespace halation::tool
