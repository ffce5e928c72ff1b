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
    Argument k, v;
    Side keys, values;
};

void read_heads(AppendCall &call, const Tensors &tensors, int32_t kv_layout) {
    constexpr const char *kForm = "[T, Hkv, D]";
    const auto &[k, v, keys, values] = tensors;
    k.expect(kQueryTypes, 3, 3, kForm);
    const bool has_values = v.present() || values.rows.present();
    if (has_values)
        read_paged(call, keys, values, k.type(), kv_layout);
    else
        read_paged_keys(call, keys, k.type(), kv_layout);
    k.expect_shape({k[0], call.kv_heads, call.key_dim}, kForm);
    call.new_k = call.new_v = k.view<3>({2, 1, 0});
    if (has_values) {
        v.expect(only(k.type()), {k[0], call.kv_heads, call.value_dim}, kForm);
        call.new_v = v.view<3>({2, 1, 0});
        return;
    }
    expect_plain(values, "v_cache is not");
    values.scale.expect_absent("v_cache is not");
    call.value_dim = call.new_v.extent[0] = 0;
}

void read_latents(AppendCall &call, const Tensors &tensors) {
    const auto &[ckv, kpe, latent, rope] = tensors;
    constexpr const char *kForm = "[T, latent]";
    ckv.expect(kQueryTypes, 2, 2, kForm);
    read_latent(call, latent, rope, ckv.type());
    ckv.expect_shape({ckv[0], call.value_dim}, kForm);
    call.new_k = ckv.view<3>({1, kBroadcast, 0});
    if (rope.rows.present()) {
        kpe.expect(only(ckv.type()), {ckv[0], kRopeDim}, "[T, 64]");
        call.new_v = kpe.view<3>({1, kBroadcast, 0});
        return;
    }
    kpe.expect_absent("kpe_cache is not; an append takes both or neither");
    if (call.rope_dim > 0) {
        call.new_v = split_off_rope(call.new_k, element_bytes(ckv.type()));
        return;
    }
    // V is K, so no channel of it is written.
    call.new_v = call.new_k;
    call.new_v.extent[0] = 0;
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

void read_append_scales(AppendCall &call, const halation_append_args &args, const Tensors &tensors,
                        bool is_mla) {
    const Side &keys = tensors.keys, &values = tensors.values;
    if (is_mla)
        read_latent_scales(call, keys, values);
    else
        read_scales(call, keys, values, args.kv_layout);
    if (args.compute_scales == 0) return;
    const bool of_keys = is_quantized(call.k_format.storage),
               of_values = !is_mla && call.new_v_dim > 0 && is_quantized(call.v_format.storage);
    if (!of_keys && !of_values)
        refuse("compute_scales is set, but ", keys.rows.name(), " is ", only(call.k_format.type),
               "; only an 8-bit or 4-bit cache has scales");
    if (of_keys) expect_room_for_scales(call, keys.scale, call.k_scale, values.scale);
    if (of_values) expect_room_for_scales(call, values.scale, call.v_scale, keys.scale);
    call.compute_scales = 1;
}

}  // namespace

AppendCall read_append(const halation_append_args &args) {
    expect_kv_layout(args.kv_layout);
    const auto tensors = [&](const Argument &k, const Argument &v, const Argument &k_cache,
                             const Argument &v_cache) {
        return Tensors{k, v, key_side(k_cache, args, Pointers::required),
                       value_side(v_cache, args, Pointers::required)};
    };
    const Tensors heads = tensors(argument("k", args.k), argument("v", args.v),
                                  argument("k_cache", args.k_cache), argument("v_cache", args.v_cache)),
                  latents =
                      tensors(argument("ckv", args.ckv), argument("kpe", args.kpe),
                              argument("ckv_cache", args.ckv_cache), argument("kpe_cache", args.kpe_cache));
    const bool is_mla = !heads.k.present() && (latents.k.present() || latents.keys.rows.present());
    const Tensors &used = is_mla ? latents : heads, &unused = is_mla ? heads : latents;
    for (const Argument *tensor : {&unused.k, &unused.v, &unused.keys.rows, &unused.values.rows})
        tensor->expect_absent(
            "an append takes either k, v, k_cache and v_cache, or ckv, kpe, ckv_cache and kpe_cache");

    AppendCall call{};
    if (is_mla)
        read_latents(call, used);
    else
        read_heads(call, used, args.kv_layout);
    const Argument &k_cache = used.keys.rows, &v_cache = used.values.rows;
    k_cache.expect_writable({&used.k, &used.v, &v_cache});
    if (v_cache.present()) v_cache.expect_writable({&used.k, &used.v});
    if (call.k_format.has_block_scales())
        used.keys.block_scale.expect_writable({&k_cache, &v_cache, &used.values.block_scale});
    if (used.values.block_scale.present()) used.values.block_scale.expect_writable({&k_cache, &v_cache});
    // Kernels number the slots in 32 bits.
    if (const int64_t slots = int64_t{call.pages} * call.page_size; slots > int64_t{1} << 31)
        refuse(k_cache.name(), " has ", slots, " slots; an append takes a cache of at most 2^31");
    call.type = used.k.type();
    call.new_v_dim = call.new_v.extent[0];
    read_slots(call, argument("slots", args.slots), used.k);
    expect_rows(used.k.name(), call.tokens, call.kv_heads);
    read_append_scales(call, args, used, is_mla);
    return call;
}

}  // namespace halation::internal
