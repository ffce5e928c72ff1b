// torch.ops.halation: the C API on PyTorch's stable ABI. An operator writes into tensors that it is given.
#include <algorithm>

#include "parameters.h"

namespace halation::pytorch {
namespace {

// `validate` asks for the checks of lengths and tables that a GPU call cannot make without synchronizing.
template <class Args>
struct Validated : Args {
    int32_t validate = 0;
};

#define FIELD(name) Parameter<Args>(#name, &Args::name)
#define IN_PLACE(name) Parameter<Args>(#name, &Args::name, Kind::in_place)
#define WRITTEN(name) Parameter<Args>(#name, &Args::name, Kind::written)

// clang-format off
// What the three attention operators share: the usual options, and from `out` on the rest.
#define ATTENTION_OPTIONS                                                                                    \
    FIELD(layout), FIELD(causal), Parameter<Args>("scale", &Args::scale, &Args::has_scale), FIELD(q_indptr), \
    Parameter<Args>("max_q_len", &Args::max_q_len, Kind::length),                                            \
    WRITTEN(out), WRITTEN(lse), FIELD(lse_base), FIELD(window_left), FIELD(window_right), FIELD(softcap),    \
    FIELD(sinks), FIELD(alibi_slopes), IN_PLACE(mask), FIELD(q_positions), FIELD(key_ranges),                \
    FIELD(key_lists), FIELD(key_list_lens), FIELD(key_run), IN_PLACE(q_scale), IN_PLACE(k_scale),            \
    IN_PLACE(k_block_scale), FIELD(k_format), FIELD(batch_invariant), FIELD(chunk_invariant), FIELD(validate)
#define VALUE_FORMAT IN_PLACE(v_scale), IN_PLACE(v_block_scale), FIELD(v_format)
#define CSR_TABLE FIELD(kv_indptr), FIELD(kv_indices), FIELD(kv_last_page_len)

struct Attention {
    using Args = Validated<AttentionArgs>;
    static constexpr auto kValidate = halation_attention_validate;
    static constexpr auto kWorkspace = halation_attention_workspace;
};

struct FlashAttention : Attention {
    static constexpr auto kRun = halation_flash_attention;
    static constexpr std::array kParameters{
        FIELD(q), FIELD(k), FIELD(v), FIELD(kv_indptr), FIELD(kv_lens), ATTENTION_OPTIONS, VALUE_FORMAT};
};

struct PagedAttention : Attention {
    static constexpr auto kRun = halation_paged_attention;
    static constexpr std::array kParameters{
        FIELD(q), IN_PLACE(k_cache), IN_PLACE(v_cache), FIELD(block_table), FIELD(kv_lens), FIELD(kv_layout),
        ATTENTION_OPTIONS, VALUE_FORMAT, CSR_TABLE};
};

struct MlaDecode : Attention {
    static constexpr auto kRun = halation_mla_decode;
    static constexpr std::array kParameters{
        FIELD(q_nope), FIELD(q_pe), IN_PLACE(ckv_cache), IN_PLACE(kpe_cache), FIELD(block_table), FIELD(kv_lens),
        ATTENTION_OPTIONS, CSR_TABLE, FIELD(rope_is_value)};
};

struct SelectKeys {
    using Args = Validated<SelectArgs>;
    static constexpr auto kRun = halation_select_keys;
    static constexpr auto kValidate = halation_select_validate;
    static constexpr auto kWorkspace = halation_select_workspace;
    static constexpr std::array kParameters{
        FIELD(q), FIELD(index_weights), WRITTEN(key_lists), FIELD(top_k), FIELD(k), IN_PLACE(k_cache),
        IN_PLACE(k_scale), FIELD(kv_layout), FIELD(block_table), FIELD(kv_lens), CSR_TABLE, FIELD(q_indptr),
        FIELD(q_positions), FIELD(key_ranges), FIELD(causal), FIELD(window_left), FIELD(window_right),
        FIELD(validate)};
};

struct MergeStates {
    using Args = MergeArgs;
    static constexpr auto kRun = halation_merge_states;
    static constexpr std::nullptr_t kValidate = nullptr, kWorkspace = nullptr;
    static constexpr std::array kParameters{
        FIELD(outs), IN_PLACE(lses), FIELD(other_out), IN_PLACE(other_lse), WRITTEN(out), WRITTEN(lse),
        FIELD(lse_base)};
};

struct Append {
    using Args = Validated<AppendArgs>;
    static constexpr auto kRun = halation_append_kv;
    static constexpr auto kValidate = halation_append_validate;
    static constexpr std::nullptr_t kWorkspace = nullptr;
};

struct AppendKv : Append {
    static constexpr std::array kParameters{
        FIELD(k), FIELD(v), WRITTEN(k_cache), WRITTEN(v_cache), FIELD(slots), FIELD(kv_layout),
        FIELD(compute_scales), FIELD(validate), WRITTEN(k_scale), WRITTEN(v_scale), WRITTEN(k_block_scale),
        WRITTEN(v_block_scale), FIELD(k_format), FIELD(v_format)};
};

struct AppendMla : Append {
    static constexpr std::array kParameters{
        FIELD(ckv), FIELD(kpe), WRITTEN(ckv_cache), WRITTEN(kpe_cache), FIELD(slots), FIELD(compute_scales),
        FIELD(validate), WRITTEN(k_scale), WRITTEN(k_block_scale), FIELD(k_format)};
};
// clang-format on

template <class Operator>
void launch(const typename Operator::Args &args, Call &call) {
    if constexpr (!std::is_null_pointer_v<decltype(Operator::kValidate)>)
        if (args.validate != 0) check(Operator::kValidate(&args, &call.context()));
    if constexpr (!std::is_null_pointer_v<decltype(Operator::kWorkspace)>) {
        size_t bytes = 0;
        if (call.is_on_gpu()) check(Operator::kWorkspace(&args, &call.context(), &bytes));
        call.allocate_workspace(bytes);
    }
    check(Operator::kRun(&args, &call.context()));
}

template <class Operator>
void run(StableIValue *stack, uint64_t arguments, uint64_t /*results*/) {
    Call call;
    launch<Operator>(read_arguments(Operator::kParameters, stack, arguments, call), call);
}

// PyTorch spends about 0.1 µs on each parameter, given or not. So attention also has an overload "brief",
// which takes only the parameters before `out`, and returns a new tensor.
template <class Operator>
void run_brief(StableIValue *stack, uint64_t arguments, uint64_t /*results*/) {
    Call call;
    auto args = read_arguments(Operator::kParameters, stack, arguments, call);
    halation_tensor like = args.q_nope.rank > 0 ? args.q_nope : args.q;
    const halation_tensor &values = args.v.rank > 0 ? args.v : args.v_cache;
    // The call itself refuses other ranks.
    like.rank = std::min(like.rank, HALATION_MAX_RANK);
    if (like.rank > 0 && values.rank >= 2 && values.rank <= HALATION_MAX_RANK)
        like.shape[like.rank - 1] =
            values.shape[values.rank - (args.kv_layout == HALATION_KV_BLOCKED ? 2 : 1)];
    const ScalarType type = like.dtype == HALATION_F32   ? ScalarType::Float
                            : like.dtype == HALATION_F16 ? ScalarType::Half
                                                         : ScalarType::BFloat16;
    const Tensor out = call.allocate(type, like.rank, like.shape);
    args.out = call.view("out", out);
    launch<Operator>(args, call);
    stack[0] = torch::stable::detail::from(out);
}

void initialize(StableIValue *stack, uint64_t /*arguments*/, uint64_t /*results*/) {
    Call call;
    call.view("device", torch::stable::detail::to<Tensor>(stack[0]));
    check(halation_initialize(&call.context()));
}

// Calls visit(name, schema, function) for every overload of every operator.
template <class Visitor>
void for_each_overload(const Visitor &visit) {
    const auto add = [&](auto kind, const std::string &name) {
        using Operator = decltype(kind);
        const auto &all = Operator::kParameters;
        visit(name, name + declare(all.begin(), all.end()) + " -> ()", run<Operator>);
        if constexpr (std::is_base_of_v<Attention, Operator>) {
            const auto out = std::find_if(all.begin(), all.end(), [](const auto &parameter) {
                return parameter.kind == Kind::written;
            });
            visit(name + ".brief", name + ".brief" + declare(all.begin(), out) + " -> Tensor",
                  run_brief<Operator>);
        }
    };
    add(FlashAttention(), "flash_attention");
    add(PagedAttention(), "paged_attention");
    add(MlaDecode(), "mla_decode");
    add(SelectKeys(), "select_keys");
    add(MergeStates(), "merge_states");
    add(AppendKv(), "append_kv");
    add(AppendMla(), "append_mla");
    visit("initialize", "initialize(Tensor device) -> ()", initialize);
}

}  // namespace

STABLE_TORCH_LIBRARY(halation, library) {
    for_each_overload(
        [&](const std::string &, const std::string &schema, auto) { library.def(schema.c_str()); });
}

STABLE_TORCH_LIBRARY_IMPL(halation, CPU, library) {
    for_each_overload(
        [&](const std::string &name, const std::string &, auto run) { library.impl(name.c_str(), run); });
}

STABLE_TORCH_LIBRARY_IMPL(halation, CUDA, library) {
    for_each_overload(
        [&](const std::string &name, const std::string &, auto run) { library.impl(name.c_str(), run); });
}

}  // namespace halation::pytorch
