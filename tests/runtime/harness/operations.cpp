#include "tests/runtime/harness/operations.h"

#include <cmath>
#include <cstring>

#include "tests/reference/accuracy.h"
#include "tests/reference/append.h"
#include "tests/reference/numbers.h"
#include "tests/reference/selection.h"

namespace halation::tests {
namespace {

using namespace support;
using reference::address;

double scattered_lse(int64_t state, int64_t token, int64_t head) {
    const double draw = uniform(mix({state, token, head}));
    return draw < 0.2 ? -INFINITY : 8 * draw - 10 * static_cast<double>(token % 7);
}

void fill_tokens(const halation_tensor &tensor, int64_t stream) {
    const int64_t heads = tensor.rank == 3 ? tensor.shape[1] : 1;
    for (int64_t token = 0; token < tensor.shape[0]; token++)
        for (int64_t head = 0; head < heads; head++)
            fill_normal(address(tensor, {token, head}), tensor.dtype, tensor.shape[tensor.rank - 1],
                        mix({stream, token, head}));
}

void fill_scales(const halation_tensor &scales, int32_t layout, const Recipe &recipe, int64_t pages,
                 int64_t stream) {
    if (!is_present(scales)) return;
    for (int64_t slot = 0; slot < pages * recipe.page; slot++)
        for (int64_t head = 0; head < recipe.kv_heads; head++)
            reference::store(
                reference::scale_address(scales, layout, {slot / recipe.page, slot % recipe.page, head}),
                HALATION_F32, 0.003 + 0.05 * uniform(mix({stream, slot, head})));
}

halation_context context_for(const Target &target, const char *kernel) {
    halation_context context = target.context();
    context.kernel = kernel;
    return context;
}

}  // namespace

MergeCase::MergeCase(int32_t type, const Shape &shape, Spacing spacing, const Lse &lse) {
    halation_merge_args_init(&args);
    args.outs = buffers.make(type, shape, spacing);
    args.lses = buffers.make(HALATION_F32, {shape[0], shape[1], shape[2]}, spacing);
    args.out = buffers.make(type, {shape[1], shape[2], shape[3]}, spacing);
    args.lse = buffers.make(HALATION_F32, {shape[1], shape[2]}, spacing);
    for (int64_t n = 0; n < shape[0] * shape[1] * shape[2]; n++) {
        const int64_t state = n / (shape[1] * shape[2]), token = n / shape[2] % shape[1], head = n % shape[2];
        const double value = lse ? lse(state, token, head) : scattered_lse(state, token, head);
        reference::store(address(args.lses, {state, token, head}), HALATION_F32, value);
        if (!std::isinf(value))
            fill_normal(address(args.outs, {state, token, head}), type, shape[3], mix({n}));
    }
}

halation_merge_args MergeCase::placed(const Mirror &mirror) const {
    halation_merge_args on_device = args;
    for (halation_tensor *tensor : {&on_device.outs, &on_device.lses, &on_device.other_out,
                                    &on_device.other_lse, &on_device.out, &on_device.lse})
        *tensor = mirror.place(*tensor);
    return on_device;
}

std::string MergeCase::fault(const Target &target, const char *kernel) const {
    Mirror mirror(target, buffers);
    const halation_merge_args on_device = placed(mirror);
    const halation_context context = context_for(target, kernel);
    if (halation_merge_states(&on_device, &context) != HALATION_OK) return halation_last_error();
    mirror.download(nullptr);
    reference::Accuracy accuracy(args.out.dtype);
    for (int64_t token = 0; token < args.out.shape[0]; token++) {
        for (int64_t head = 0; head < args.out.shape[1]; head++) {
            unsigned char *out = mirror.downloaded(address(args.out, {token, head}));
            unsigned char *lse =
                is_present(args.lse) ? mirror.downloaded(address(args.lse, {token, head})) : nullptr;
            accuracy.add({0, token, head}, reference::merge_row(args, token, head), out, lse);
            // With the results put back as they were, every byte must be.
            std::memcpy(out, address(args.out, {token, head}),
                        args.out.shape[2] * element_bytes(args.out.dtype));
            if (lse != nullptr) std::memcpy(lse, address(args.lse, {token, head}), sizeof(float));
        }
    }
    return accuracy.fault() + mirror.difference();
}

AppendCase::AppendCase(const Recipe &recipe, int64_t pages, const Numbers &slots, int32_t slot_type) {
    halation_append_args_init(&args);
    make_caches(recipe, pages, buffers, args);
    args.slots = buffers.indices(slots, slot_type);
    const int64_t tokens = args.slots.shape[0];
    if (recipe.keys == Keys::mla) {
        args.ckv = buffers.make(recipe.type, {tokens, recipe.latent()}, recipe.spacing);
        if (recipe.rope_dim > 0)
            args.kpe = buffers.make(recipe.type, {tokens, recipe.rope_dim}, recipe.spacing);
    } else {
        args.k = buffers.make(recipe.type, {tokens, recipe.kv_heads, recipe.key_dim}, recipe.spacing);
        args.v = buffers.make(recipe.type, {tokens, recipe.kv_heads, recipe.value_dim}, recipe.spacing);
    }
    int64_t stream = 0;
    for (const halation_tensor *tensor : {&args.k, &args.v, &args.ckv, &args.kpe})
        fill_tokens(*tensor, stream++);
    for (const halation_tensor *scales : {&args.k_scale, &args.v_scale})
        fill_scales(*scales, args.kv_layout, recipe, pages, stream++);
}

halation_append_args AppendCase::placed(const Mirror &mirror) const {
    halation_append_args a = args;
    for (halation_tensor *tensor :
         {&a.k, &a.v, &a.k_cache, &a.v_cache, &a.ckv, &a.kpe, &a.ckv_cache, &a.kpe_cache, &a.slots,
          &a.k_scale, &a.v_scale, &a.k_block_scale, &a.v_block_scale})
        *tensor = mirror.place(*tensor);
    return a;
}

std::string AppendCase::fault(const Target &target, const char *kernel) {
    Mirror mirror(target, buffers);
    const halation_append_args on_device = placed(mirror);
    const halation_context context = context_for(target, kernel);
    if (halation_append_kv(&on_device, &context) != HALATION_OK) return halation_last_error();
    mirror.download(nullptr);
    reference::append(args);
    return mirror.difference();
}

SelectCase::SelectCase(const Recipe &recipe, int32_t top_k) : made(recipe) {
    const int64_t tokens = made.args.q.shape[0];
    weights = made.buffers.make(HALATION_F32, {tokens, recipe.heads}, recipe.spacing);
    for (int64_t token = 0; token < tokens; token++)
        fill_normal(reference::address(weights, {token}), HALATION_F32, recipe.heads,
                    mix({recipe.seed, token}));
    chosen = made.buffers.make(HALATION_I32, {tokens, 1, top_k}, recipe.spacing);
    if (recipe.keys != Keys::ragged || recipe.scales == Scales::none) return;
    std::vector<double> scales(recipe.scales == Scales::token ? made.args.k.shape[0] : 1);
    for (size_t n = 0; n < scales.size(); n++) scales[n] = 2 * uniform(mix({static_cast<int64_t>(n)})) - 0.5;
    made.args.k_scale = made.buffers.floats(scales);
}

halation_select_args SelectCase::placed(const Mirror &mirror) const {
    halation_attention_args inputs = made.args;
    for (const auto &field : kAttentionInputs) inputs.*field.member = mirror.place(inputs.*field.member);
    halation_select_args args = selection_of(inputs);
    args.index_weights = mirror.place(weights);
    args.key_lists = mirror.place(chosen);
    args.top_k = static_cast<int32_t>(chosen.shape[2]);
    return args;
}

std::string SelectCase::fault(const Target &target, const char *kernel, int32_t threads) {
    Mirror mirror(target, made.buffers);
    const halation_select_args args = placed(mirror);
    // No list is right as the buffer starts.
    for (int64_t token = 0; token < chosen.shape[0]; token++) {
        const std::vector<int32_t> wrong(args.top_k, -2);
        target.device().upload(reference::address(args.key_lists, {token}), wrong.data(), 4 * wrong.size(),
                               nullptr);
    }
    halation_context context = target.context();
    context.kernel = kernel;
    context.threads = threads;
    const DeviceMemory workspace = attach_workspace(target, args, context);
    if (halation_select_keys(&args, &context) != HALATION_OK) return halation_last_error();
    mirror.download(nullptr);
    lists.clear();
    for (int64_t token = 0; token < chosen.shape[0]; token++) {
        auto *list = reinterpret_cast<int32_t *>(mirror.downloaded(reference::address(chosen, {token})));
        lists.emplace_back(list, list + args.top_k);
        std::fill_n(list, args.top_k, -1);
    }
    const reference::Attention attention(made.args);
    size_t number = 0;
    for (int64_t request = 0; request < attention.requests(); request++)
        for (int64_t token = 0; token < attention.q_len(request); token++, number++) {
            const auto *own =
                reinterpret_cast<const float *>(reference::address(weights, {static_cast<int64_t>(number)}));
            const std::string problem =
                reference::selection_fault(attention, request, token, own, lists[number]);
            if (!problem.empty()) return text(problem, "; ", made.recipe.description());
        }
    for (; number < lists.size(); number++)
        if (lists[number] != std::vector<int32_t>(args.top_k, -1))
            return text("spare token ", number, " has keys");
    return mirror.difference();
}

}  // namespace halation::tests
