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

// Makes the K and V caches of a recipe, and their scales, all NaN. `Args` is for attention or an append.
template <class Args>
void make_caches(const Recipe &r, int64_t pages, Buffers &buffers, Args &args) {
    const int32_t type = r.cache_type();
    support::CacheShapes shapes =
        support::cache_shapes(r.kv_layout, type, pages, r.page, r.kv_heads, r.key_dim, r.value_dim);
    if (r.keys == Keys::mla) {
        const halation_tensor rows =
            buffers.make(type, {pages, r.page, r.joined ? r.key_dim : r.latent()}, r.spacing);
        args.ckv_cache = channels_of(rows, 0, r.latent());
        if (r.rope_dim > 0)
            args.kpe_cache = r.joined ? channels_of(rows, r.latent(), r.rope_dim)
                                      : buffers.make(type, {pages, r.page, r.rope_dim}, r.spacing);
    } else {
        const int64_t run = 16 / support::element_bytes(type);
        if (r.values_in_runs) shapes.v = {pages, r.kv_heads, r.page / run, r.value_dim, run};
        args.k_cache = buffers.make(type, shapes.k, r.spacing);
        args.v_cache =
            r.v_in_k ? channels_of(args.k_cache, 0, r.value_dim) : buffers.make(type, shapes.v, r.spacing);
    }
    args.kv_layout = r.kv_layout;
    if (r.scales == Scales::none) return;
    const Shape shape = r.scales == Scales::token  ? shapes.scales
                        : r.scales == Scales::head ? Shape{r.kv_heads}
                                                   : Shape{};
    args.k_scale = buffers.make(HALATION_F32, shape, r.spacing);
    if (r.keys != Keys::mla) args.v_scale = buffers.make(HALATION_F32, shape, r.spacing);
}

}  // namespace halation::tests
