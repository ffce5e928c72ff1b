#include "runtime/kernel_views.h"

namespace halation::internal {
namespace {

template <int Rank>
void default_to(void *one, View<Rank> &view) {
    if (view.data != nullptr) return;
    view = {one, {}, {}};
    std::fill_n(view.extent, Rank, 1);
}

template <int Rank>
void count_bytes(View<Rank> &view, int32_t type) {
    const int64_t bytes = std::max<int64_t>(element_bytes(type), 1);
    view.extent[0] *= static_cast<int32_t>(bytes);
    for (int n = 1; n < Rank; n++) view.stride[n] *= bytes;
}

}  // namespace

void default_scales(Cache &cache, void *one) {
    if (!is_quantized(cache.k_format.storage)) cache.k_scale = {};
    if (!is_quantized((cache.rope_dim > 0 ? cache.k_format : cache.v_format).storage)) cache.v_scale = {};
    for (View<3> *scale : {&cache.k_scale, &cache.v_scale}) default_to(one, *scale);
    for (View<4> *scale : {&cache.k_block_scale, &cache.v_block_scale}) default_to(one, *scale);
}

void default_scales(AttentionCall &call, void *one) {
    default_scales(static_cast<Cache &>(call), one);
    default_to(one, call.q_scale);
}

void view_as_bytes(Cache &cache) {
    count_bytes(cache.k, cache.k_format.type);
    count_bytes(cache.v, cache.v_format.type);
    count_bytes(cache.k_block_scale, cache.k_format.scale_type);
    count_bytes(cache.v_block_scale, cache.v_format.scale_type);
}

bool needs_any_format(const AppendCall &call) {
    return !has_fp8_cache(call) && !(call.is_uniform() && call.k_format.type == call.type);
}

AppendSides sides_of(const AppendCall &call) {
    AppendCall keys = call;
    view_as_bytes(keys);
    AppendCall values = keys;
    values.k = keys.v;
    values.k_scale = keys.v_scale;
    values.k_block_scale = keys.v_block_scale;
    values.k_format = keys.v_format;
    values.new_k = keys.new_v;
    values.key_dim = keys.new_v_dim;
    for (AppendCall *side : {&keys, &values}) {
        side->row_bytes = side->k_format.bytes_of(side->key_dim);
        if (!is_quantized(side->k_format.storage)) side->compute_scales = 0;
    }
    return {keys, values};
}

}  // namespace halation::internal
