#include "runtime/mla_form.h"
#include "runtime/validation/cache.h"
#include "runtime/validation/validation.h"

namespace halation::internal {
namespace {

Argument argument(const char *name, const halation_tensor &tensor) {
    return {name, tensor, Pointers::required};
}

// New tokens, and the caches that take them.
struct Tensors {
    Argument k, v, k_cache, v_cache;
};

void read_heads(AppendCall &call, const Tensors &tensors, int32_t kv_layout) {
    constexpr const char *kForm = "[T, Hkv, D]";
    const auto &[k, v, k_cache, v_cache] = tensors;
    k.expect(kQueryTypes, 3, 3, kForm);
    read_paged(call, k_cache, v_cache, k.type(), kv_layout);
    k.expect_shape({k[0], call.kv_heads, call.key_dim}, kForm);
    v.expect(only(k.type()), {k[0], call.kv_heads, call.value_dim}, kForm);
    call.new_k = k.view<3>({2, 1, 0});
    call.new_v = v.view<3>({2, 1, 0});
}

void read_latents(AppendCall &call, const Tensors &tensors) {
    const auto &[ckv, kpe, ckv_cache, kpe_cache] = tensors;
    constexpr const char *kForm = "[T, latent]";
    ckv.expect(kQueryTypes, 2, 2, kForm);
    read_latent(call, ckv_cache, kpe_cache, ckv.type());
    ckv.expect_shape({ckv[0], ckv_cache[2]}, kForm);
    call.new_k = ckv.view<3>({1, kBroadcast, 0});
    if (kpe_cache.present()) {
        kpe.expect(only(ckv.type()), {ckv[0], kRopeDim}, "[T, 64]");
        call.new_v = kpe.view<3>({1, kBroadcast, 0});
        return;
    }
    kpe.expect_absent("kpe_cache is not; an append takes both or neither");
    if (call.rope_dim > 0) {
        call.new_v = split_off_rope(call.new_k, element_bytes(ckv.type()));
        return;
    }
    // V is K, so no channel of it is written. To a kernel, rope_dim says only that they share a scale.
    call.new_v = call.new_k;
    call.new_v.extent[0] = 0;
    call.rope_dim = kRopeDim;
}

void read_slots(AppendCall &call, const Argument &slots, const Argument &tokens) {
    slots.expect(kIndexTypes, 1, 1, "[T]");
    if (slots[0] > tokens[0])
        refuse("slots has shape ", slots.shape(), "; it must be [T], with at most the ", tokens[0],
               " rows of ", tokens.name());
    call.tokens = slots[0];
    call.slot_words = slots.words_per_entry();
    call.slots = {slots.data(), {1, call.slot_words}, {call.slot_words, call.tokens}};
}

void expect_room_for_scales(const AppendCall &call, const Argument &scale, const View<3> &view,
                            const Argument &other) {
    if (view.extent[0] != call.page_size || view.extent[1] != call.kv_heads || view.extent[2] != call.pages)
        refuse("compute_scales is set, so ", scale.name(),
               " must be given, with an element for each token and head of the cache");
    scale.expect_writable({&other});
}

void read_append_scales(AppendCall &call, const halation_append_args &args, const Argument &k_cache) {
    const Argument k_scale = argument("k_scale", args.k_scale), v_scale = argument("v_scale", args.v_scale);
    if (call.rope_dim > 0)
        read_latent_scales(call, k_scale, v_scale);
    else
        read_scales(call, k_scale, v_scale, args.kv_layout);
    if (args.compute_scales == 0) return;
    if (!kFp8Types.has(call.cache_type))
        refuse("compute_scales is set, but ", k_cache.name(), " is ", only(call.cache_type),
               "; only an FP8 cache has scales");
    expect_room_for_scales(call, k_scale, call.k_scale, v_scale);
    if (call.rope_dim == 0) expect_room_for_scales(call, v_scale, call.v_scale, k_scale);
    call.compute_scales = 1;
}

}  // namespace

AppendCall read_append(const halation_append_args &args) {
    expect_kv_layout(args.kv_layout);
    const Tensors heads{argument("k", args.k), argument("v", args.v), argument("k_cache", args.k_cache),
                        argument("v_cache", args.v_cache)},
        latents{argument("ckv", args.ckv), argument("kpe", args.kpe), argument("ckv_cache", args.ckv_cache),
                argument("kpe_cache", args.kpe_cache)};
    const bool is_mla = !heads.k.present() && (latents.k.present() || latents.k_cache.present());
    const Tensors &used = is_mla ? latents : heads, &unused = is_mla ? heads : latents;
    for (const Argument *tensor : {&unused.k, &unused.v, &unused.k_cache, &unused.v_cache})
        tensor->expect_absent(
            "an append takes either k, v, k_cache and v_cache, or ckv, kpe, ckv_cache and kpe_cache");

    AppendCall call{};
    if (is_mla)
        read_latents(call, used);
    else
        read_heads(call, used, args.kv_layout);
    used.k_cache.expect_writable({&used.k, &used.v, &used.v_cache});
    if (used.v_cache.present()) used.v_cache.expect_writable({&used.k, &used.v});
    // Kernels number the slots in 32 bits.
    if (const int64_t slots = int64_t{call.pages} * call.page_size; slots > int64_t{1} << 31)
        refuse(used.k_cache.name(), " has ", slots, " slots; an append takes a cache of at most 2^31");
    call.type = used.k.type();
    call.new_v_dim = call.new_v.extent[0];
    read_slots(call, argument("slots", args.slots), used.k);
    expect_rows(used.k.name(), call.tokens, call.kv_heads);
    read_append_scales(call, args, used.k_cache);
    return call;
}

}  // namespace halation::internal
