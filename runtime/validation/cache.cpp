#include "runtime/validation/cache.h"

#include <algorithm>

#include "runtime/mla_form.h"

namespace halation::internal {
namespace {

// Where a tensor keeps its pages, slots and heads. Its channels come last.
struct Axes {
    int page, slot, head;
    const char *form;
};

void set_type(Cache &cache, int32_t type) {
    cache.cache_type = type;
    if (!kFp8Types.has(type)) return;
    struct Format {
        int32_t fraction_bits, bias;
        float largest;
        int32_t nan_mask, nan_code;
    };
    constexpr std::array<Format, 3> kFormats{
        {{3, 7, 448.F, 0x7f, 0x7f}, {3, 8, 240.F, 0xff, 0x80}, {2, 15, 57344.F, 0x7c, 0x7c}}};
    const Format &format = kFormats[type - HALATION_F8_E4M3FN];
    cache.fp8_fraction_bits = format.fraction_bits;
    cache.fp8_bias = format.bias;
    cache.fp8_largest = format.largest;
    cache.fp8_nan_mask = format.nan_mask;
    cache.fp8_nan_code = format.nan_code;
}

// Takes the sizes from the views of K and V, in which a row of channels is in one piece.
void set_rows(Cache &cache, const Argument &k, const Argument &v, const Axes &axes) {
    const int channels = k.rank() - 1;
    cache.k = k.view<5>({channels, axes.slot, kBroadcast, axes.head, axes.page});
    cache.v = v.view<5>({channels, axes.slot, kBroadcast, axes.head, axes.page});
    cache.key_dim = k[channels];
    cache.value_dim = v[channels];
    cache.page_size = Divisor::of(std::max(k[axes.slot], 1));
    cache.kv_heads = cache.k.extent[3];
    cache.pages = cache.k.extent[4];
    static const Divisor kWholeRow = Divisor::of(kNoWindow), kOneSlot = Divisor::of(1);
    cache.key_run = kWholeRow;
    cache.value_run = kOneSlot;
    set_type(cache, k.type());
}

void read_rows(Cache &cache, const Argument &k, const Argument &v, Types types, const Axes &axes) {
    const int rank = axes.page == kBroadcast ? 3 : 4;
    k.expect(types, rank, rank, axes.form);
    v.expect(only(k.type()), rank, rank, axes.form);
    for (int n = 0; n < rank - 1; n++)
        if (v[n] != k[n])
            refuse(v.name(), " has shape ", v.shape(), " and ", k.name(), " has ", k.shape(),
                   "; they may differ only in the head dimension");
    k.expect_extent(rank - 1, 1, kMaxKeyDim, "head dimension");
    v.expect_extent(rank - 1, 1, kMaxValueDim, "head dimension");
    k.expect_extent(axes.head, 1, kMaxLength, "number of heads");
    set_rows(cache, k, v, axes);
}

void read_blocked_keys(Cache &cache, const Argument &k, Types types) {
    constexpr const char *kKeyForm = "[pages, Hkv, D/x, page, x] in the blocked kv_layout";
    k.expect(types, 5, 5, kKeyForm);
    const auto run = static_cast<int32_t>(kRunBytes / element_bytes(k.type()));
    k.expect_shape({k[0], k[1], k[2], k[3], run}, kKeyForm);
    k.expect_extent(1, 1, kMaxLength, "number of heads");
    k.expect_extent(2, 1, kMaxKeyDim / run, "head dimension over x");
    k.expect_extent(3, 1, kMaxLength, "page size");
    cache.k = k.view<5>({4, 3, 2, 1, 0});
    cache.key_dim = k[2] * run;
    cache.page_size = Divisor::of(k[3]);
    cache.kv_heads = k[1];
    cache.pages = k[0];
    cache.key_run = Divisor::of(run);
    cache.blocked = 1;
    set_type(cache, k.type());
}

void read_blocked(Cache &cache, const Argument &k, const Argument &v, Types types) {
    read_blocked_keys(cache, k, types);
    v.expect(only(k.type()), 4, 5,
             "[pages, Hkv, D, page] or [pages, Hkv, page/x, D, x] in the blocked kv_layout");
    const int32_t run = cache.key_run;
    const bool in_runs = v.rank() == 5;
    const int channels = in_runs ? 3 : 2;
    v.expect_extent(channels, 1, kMaxValueDim, "head dimension");
    if (in_runs) {
        if (k[3] % run != 0)
            refuse(v.name(), " is [pages, Hkv, page/x, D, x] with x = ", run, ", but the page size of ",
                   k.name(), " is ", k[3], "; it must be a multiple of x");
        v.expect_shape({k[0], k[1], k[3] / run, v[3], run}, "[pages, Hkv, page/x, D, x]");
    } else {
        v.expect_shape({k[0], k[1], v[2], k[3]}, "[pages, Hkv, D, page]");
    }
    cache.v = in_runs ? v.view<5>({3, 2, 4, 1, 0}) : v.view<5>({2, 3, kBroadcast, 1, 0});
    cache.value_dim = v[channels];
    cache.value_run = Divisor::of(in_runs ? run : 1);
}

// Engines that follow FlashAttention-3 repeat the heads' scales for each request, even for a 16-bit cache.
View<3> read_repeated_scale(const Cache &cache, const Argument &scale) {
    constexpr const char *kForm = "[B, Hkv]";
    scale.expect(only(HALATION_F32), 2, 2, kForm, LastStride::any);
    if (scale[0] != 1 || scale[1] != 1) scale.expect_shape({scale[0], cache.kv_heads}, kForm);
    if (scale[0] > 1 && scale.stride(0) != 0)
        refuse(scale.name(), " has shape ", scale.shape(), " and a first stride of ", scale.stride(0),
               "; requests share their scales, so that stride must be 0");
    return scale.empty() ? View<3>{} : scale.view<3>({kBroadcast, 1, kBroadcast});
}

View<3> read_scale(const Cache &cache, const Argument &scale, bool slots_first) {
    if (!scale.present()) return {};
    if (scale.rank() == 2) return read_repeated_scale(cache, scale);
    if (!kFp8Types.has(cache.cache_type))
        refuse(scale.name(), " is given, but the keys are ", only(cache.cache_type),
               "; only an FP8 cache has scales");
    const char *form =
        slots_first ? "one element, [Hkv] or [pages, page, Hkv]" : "one element, [Hkv] or [pages, Hkv, page]";
    scale.expect(only(HALATION_F32), 0, HALATION_MAX_RANK, form, LastStride::any);
    const Shape shape = scale.shape();
    if (std::all_of(shape.extents, shape.extents + shape.rank, [](int64_t extent) { return extent == 1; }))
        return scale.view<3>({kBroadcast, kBroadcast, kBroadcast});
    if (scale.rank() != 3) {
        scale.expect_shape({cache.kv_heads}, form);
        return scale.view<3>({kBroadcast, 0, kBroadcast});
    }
    if (slots_first) {
        scale.expect_shape({cache.pages, cache.page_size, cache.kv_heads}, form);
        return scale.view<3>({1, 2, 0});
    }
    scale.expect_shape({cache.pages, cache.kv_heads, cache.page_size}, form);
    return scale.view<3>({2, 1, 0});
}

}  // namespace

void read_dense(Cache &cache, const Argument &k, const Argument &v, int32_t type, int32_t layout) {
    const Axes axes = layout == HALATION_BHSD
                          ? Axes{0, 2, 1, "[B, Hkv, S, D] by layout, or [Tkv, Hkv, D] with kv_indptr"}
                          : Axes{0, 1, 2, "[B, S, Hkv, D] by layout, or [Tkv, Hkv, D] with kv_indptr"};
    read_rows(cache, k, v, only(type), axes);
    k.expect_extent(axes.slot, 0, kMaxLength, "length");
}

void read_ragged(Cache &cache, const Argument &k, const Argument &v, int32_t type) {
    read_rows(cache, k, v, only(type), {kBroadcast, 0, 1, "[Tkv, Hkv, D], since kv_indptr is given"});
    k.expect_extent(0, 0, kMaxLength, "number of tokens");
}

void read_paged(Cache &cache, const Argument &k, const Argument &v, int32_t type, int32_t kv_layout) {
    if (kv_layout == HALATION_KV_BLOCKED) return read_blocked(cache, k, v, only(type) | kFp8Types);
    const Axes axes = kv_layout == HALATION_KV_NHD
                          ? Axes{0, 1, 2, "[pages, page, Hkv, D] in the nhd kv_layout"}
                          : Axes{0, 2, 1, "[pages, Hkv, page, D] in the hnd kv_layout"};
    read_rows(cache, k, v, only(type) | kFp8Types, axes);
    k.expect_extent(axes.slot, 1, kMaxLength, "page size");
}

void read_paged_keys(Cache &cache, const Argument &k, int32_t type, int32_t kv_layout) {
    k.expect(only(type), 4, 5, "a paged cache, by kv_layout");
    if (kv_layout != HALATION_KV_BLOCKED) return read_paged(cache, k, k, type, kv_layout);
    read_blocked_keys(cache, k, only(type));
    cache.v = cache.k;
    cache.value_run = Divisor::of(1);
}

void read_latent(Cache &cache, const Argument &ckv, const Argument &kpe, int32_t type) {
    constexpr const char *kForm = "[pages, page, latent]";
    ckv.expect(only(type) | kFp8Types, 3, 3, kForm);
    if (ckv[2] < kRopeDim || ckv[2] > kMaxValueDim || ckv[2] % kRopeDim != 0)
        refuse(ckv.name(), " has shape ", ckv.shape(), ", so its latent is ", ckv[2],
               "; it must be a multiple of ", kRopeDim, ", from ", kRopeDim, " to ", kMaxValueDim);
    ckv.expect_extent(1, 1, kMaxLength, "page size");
    if (kpe.present()) kpe.expect(only(ckv.type()), {ckv[0], ckv[1], kRopeDim}, "[pages, page, 64]");
    set_rows(cache, ckv, kpe.present() ? kpe : ckv, {0, 1, kBroadcast, kForm});
    cache.value_dim = cache.key_dim;
    if (kpe.present())
        cache.rope_dim = kRopeDim;
    else if (cache.key_dim > kRopeDim)
        split_keys(cache);
}

void read_scales(Cache &cache, const Argument &k_scale, const Argument &v_scale, int32_t kv_layout) {
    cache.k_scale = read_scale(cache, k_scale, kv_layout == HALATION_KV_NHD);
    cache.v_scale = read_scale(cache, v_scale, kv_layout == HALATION_KV_NHD);
}

void read_latent_scales(Cache &cache, const Argument &k_scale, const Argument &v_scale) {
    v_scale.expect_absent("MLA takes k_scale alone, for both caches");
    cache.v_scale = cache.k_scale = read_scale(cache, k_scale, true);
}

void expect_kv_layout(int32_t kv_layout) {
    expect_option("kv_layout", kv_layout, HALATION_KV_BLOCKED,
                  "HALATION_KV_NHD, HALATION_KV_HND or HALATION_KV_BLOCKED");
}

void expect_rows(const char *name, int64_t tokens, int64_t heads) {
    if (tokens > kMaxLength || tokens * heads > kMaxRows)
        refuse(name, " has ", tokens, " tokens of ", heads, " heads; one call takes at most ", kMaxLength,
               " tokens, and ", kMaxRows, " tokens times heads");
}

float read_lse_base(int32_t lse_base) {
    expect_option("lse_base", lse_base, HALATION_LSE_BASE_2, "HALATION_LSE_BASE_E or HALATION_LSE_BASE_2");
    constexpr float kLn2 = 0.693147181F;
    return lse_base == HALATION_LSE_BASE_2 ? 1.F : kLn2;
}

}  // namespace halation::internal
