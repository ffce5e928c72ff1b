// The tensors of an attention call, on the host.
//
// Every case is hostile in the ways that the API allows. Pages are shuffled. Slots that no request owns,
// keys before every window or in no list, their scales and the unused part of a mask hold NaN. Table entries
// that nothing needs are -1, huge or stale.
#pragma once
#include "tests/reference/elements.h"
#include "tests/runtime/harness/recipe.h"

namespace halation::tests {

struct Case {
    Case(const Recipe &recipe);  // NOLINT(google-explicit-constructor): a recipe stands for its case

    // Puts a NaN into one channel of head 0 of a query, or of a key or a value in a cache with a block table.
    Case &poison_query(int64_t request, int64_t token, int64_t channel);
    Case &poison(reference::Side side, int64_t request, int64_t key, int64_t channel);

    Recipe recipe;
    bool holds_nan = false;  // in what some row sees
    Buffers buffers;
    halation_attention_args args{};
};

// A view of some of each row's channels.
halation_tensor channels_of(halation_tensor rows, int64_t first, int64_t count);

// Makes K or V, with its block scales, all NaN. The shape's last extent counts channels. `Args` is for
// attention or an append.
template <class Args>
halation_tensor make_side(const Recipe &r, bool of_keys, Shape shape, Buffers &buffers, Args &args) {
    const Stored stored = r.stored(of_keys);
    const int64_t channels = shape.back();
    (of_keys ? args.k_format : args.v_format) = stored.format;
    shape.back() = support::row_extent(stored.format, channels);
    const halation_tensor rows = buffers.make(stored.type, shape, r.spacing);
    if (stored.block == 0) return rows;
    // Engines keep a row of 7 scales in 8 bytes.
    const int64_t blocks = channels / stored.block;
    shape.back() = r.spacing == Spacing::unaligned ? blocks : (blocks + 3) / 4 * 4;
    (of_keys ? args.k_block_scale : args.v_block_scale) =
        channels_of(buffers.make(stored.scale_type, shape, r.spacing), 0, blocks);
    return rows;
}

template <class Args>
void make_scales(const Recipe &r, const Shape &of_tokens, Buffers &buffers, Args &args) {
    if (r.scales == Scales::none) return;
    const Shape shape = r.scales == Scales::token  ? of_tokens
                        : r.scales == Scales::head ? Shape{r.kv_heads}
                                                   : Shape{};
    if (r.stored(true).is_quantized()) args.k_scale = buffers.make(HALATION_F32, shape, r.spacing);
    if (r.keys != Keys::mla && r.stored(false).is_quantized())
        args.v_scale = buffers.make(HALATION_F32, shape, r.spacing);
}

// Makes the K and V caches of a recipe, and their scales, all NaN.
template <class Args>
void make_caches(const Recipe &r, int64_t pages, Buffers &buffers, Args &args) {
    const int32_t type = r.stored(true).type;
    support::CacheShapes shapes =
        support::cache_shapes(r.kv_layout, type, pages, r.page, r.kv_heads, r.key_dim, r.value_dim);
    if (r.keys == Keys::mla && r.joined && r.k_stored.type == HALATION_DTYPE_NONE) {
        const halation_tensor rows = buffers.make(type, {pages, r.page, r.key_dim}, r.spacing);
        args.ckv_cache = channels_of(rows, 0, r.latent());
        if (r.rope_dim > 0) args.kpe_cache = channels_of(rows, r.latent(), r.rope_dim);
    } else if (r.keys == Keys::mla) {
        args.ckv_cache = make_side(r, true, {pages, r.page, r.latent()}, buffers, args);
        if (r.rope_dim > 0) args.kpe_cache = make_side(r, false, {pages, r.page, r.rope_dim}, buffers, args);
    } else {
        const int64_t run = 16 / support::element_bytes(type);
        if (r.values_in_runs) shapes.v = {pages, r.kv_heads, r.page / run, r.value_dim, run};
        args.k_cache = make_side(r, true, shapes.k, buffers, args);
        args.v_cache = r.v_in_k ? channels_of(args.k_cache, 0, r.value_dim)
                                : make_side(r, false, shapes.v, buffers, args);
    }
    args.kv_layout = r.kv_layout;
    make_scales(r, shapes.scales, buffers, args);
}

}  // namespace halation::tests
