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

void expect_channels(const Argument &rows, int32_t channels, int32_t most) {
    if (channels < 1 || channels > most)
        refuse(rows.name(), " has shape ", rows.shape(), ", so its head dimension is ", channels,
               "; it must be 1 to ", most);
}

// Takes the sizes from the views of K and V, in which a row of channels is in one piece.
void set_rows(Cache &cache, const Side &k, const Side &v, const Axes &axes) {
    const int last = k.rows.rank() - 1;
    cache.k = k.rows.view<5>({last, axes.slot, kBroadcast, axes.head, axes.page});
    cache.v = v.rows.view<5>({last, axes.slot, kBroadcast, axes.head, axes.page});
    if (k.block_scale.present())
        cache.k_block_scale = k.block_scale.view<4>({last, axes.slot, axes.head, axes.page});
    if (v.block_scale.present())
        cache.v_block_scale = v.block_scale.view<4>({last, axes.slot, axes.head, axes.page});
    cache.page_size = Divisor::of(std::max(k.rows[axes.slot], 1));
    cache.kv_heads = cache.k.extent[3];
    cache.pages = cache.k.extent[4];
    static const Divisor kWholeRow = Divisor::of(kNoWindow), kOneSlot = Divisor::of(1);
    cache.key_run = kWholeRow;
    cache.value_run = kOneSlot;
}

void read_rows(Cache &cache, const Side &keys, const Side &values, int32_t type, const Axes &axes) {
    const Argument &k = keys.rows, &v = values.rows;
    const int rank = axes.page == kBroadcast ? 3 : 4;
    cache.key_dim = read_format(cache.k_format, keys, type, rank, axes.form);
    cache.value_dim = read_format(cache.v_format, values, type, rank, axes.form);
    for (int n = 0; n < rank - 1; n++)
        if (v[n] != k[n])
            refuse(v.name(), " has shape ", v.shape(), " and ", k.name(), " has ", k.shape(),
                   "; they may differ only in the head dimension");
    expect_channels(k, cache.key_dim, kMaxKeyDim);
    if (&values != &keys) expect_channels(v, cache.value_dim, kMaxValueDim);
    k.expect_extent(axes.head, 1, kMaxLength, "number of heads");
    set_rows(cache, keys, values, axes);
}

constexpr const char *kBlockedIsPlain = "kv_layout is blocked";

void read_blocked_keys(Cache &cache, const Side &keys, int32_t type) {
    const Argument &k = keys.rows;
    expect_plain(keys, kBlockedIsPlain);
    constexpr const char *kKeyForm = "[pages, Hkv, D/x, page, x] in the blocked kv_layout";
    k.expect(is_fp8(type) ? only(type) : wide_types_for(type) | kFp8Types, 5, 5, kKeyForm);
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
    cache.k_format = cache.v_format = format_of(k.type());
}

void read_blocked(Cache &cache, const Side &keys, const Side &values, int32_t type) {
    const Argument &k = keys.rows, &v = values.rows;
    read_blocked_keys(cache, keys, type);
    expect_plain(values, kBlockedIsPlain);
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

View<3> read_scale(const Cache &cache, const Side &side, const Format &format,
                   std::optional<int32_t> kv_layout) {
    const Argument &scale = side.scale;
    if (!scale.present()) return {};
    if (scale.rank() == 2) return read_repeated_scale(cache, scale);
    if (!is_quantized(format.storage))
        refuse(scale.name(), " is given, but ", side.rows.name(), " is ", only(format.type),
               "; only 8-bit and 4-bit keys and values have scales");
    const bool slots_first = kv_layout == HALATION_KV_NHD;
    const char *form = !kv_layout    ? "one element or [Hkv]"
                       : slots_first ? "one element, [Hkv] or [pages, page, Hkv]"
                                     : "one element, [Hkv] or [pages, Hkv, page]";
    scale.expect(only(HALATION_F32), 0, HALATION_MAX_RANK, form, LastStride::any);
    if (scale.has_one_element()) return scale.view<3>({kBroadcast, kBroadcast, kBroadcast});
    if (scale.rank() != 3 || !kv_layout) {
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

void read_dense(Cache &cache, const Side &k, const Side &v, int32_t type, int32_t layout) {
    const Axes axes = layout == HALATION_BHSD
                          ? Axes{0, 2, 1, "[B, Hkv, S, D] by layout, or [Tkv, Hkv, D] with kv_indptr"}
                          : Axes{0, 1, 2, "[B, S, Hkv, D] by layout, or [Tkv, Hkv, D] with kv_indptr"};
    read_rows(cache, k, v, type, axes);
    k.rows.expect_extent(axes.slot, 0, kMaxLength, "length");
}

void read_ragged(Cache &cache, const Side &k, const Side &v, int32_t type) {
    read_rows(cache, k, v, type, {kBroadcast, 0, 1, "[Tkv, Hkv, D], since kv_indptr is given"});
    k.rows.expect_extent(0, 0, kMaxLength, "number of tokens");
}

void read_paged(Cache &cache, const Side &k, const Side &v, int32_t type, int32_t kv_layout) {
    if (kv_layout == HALATION_KV_BLOCKED) return read_blocked(cache, k, v, type);
    const Axes axes = kv_layout == HALATION_KV_NHD
                          ? Axes{0, 1, 2, "[pages, page, Hkv, D] in the nhd kv_layout"}
                          : Axes{0, 2, 1, "[pages, Hkv, page, D] in the hnd kv_layout"};
    read_rows(cache, k, v, type, axes);
    k.rows.expect_extent(axes.slot, 1, kMaxLength, "page size");
}

void read_paged_keys(Cache &cache, const Side &k, int32_t type, int32_t kv_layout) {
    if (kv_layout != HALATION_KV_BLOCKED) return read_paged(cache, k, k, type, kv_layout);
    read_blocked_keys(cache, k, type);
    cache.v = cache.k;
    cache.value_run = Divisor::of(1);
}

void read_latent(Cache &cache, const Side &latent, const Side &rope, int32_t type) {
    constexpr const char *kForm = "[pages, page, latent]";
    const Argument &ckv = latent.rows, &kpe = rope.rows;
    const int32_t channels = cache.key_dim = cache.value_dim =
        read_format(cache.k_format, latent, type, 3, kForm);
    if (channels < kRopeDim || channels > kMaxValueDim || channels % kRopeDim != 0)
        refuse(ckv.name(), " has shape ", ckv.shape(), ", so its latent is ", channels,
               "; it must be a multiple of ", kRopeDim, ", from ", kRopeDim, " to ", kMaxValueDim);
    ckv.expect_extent(1, 1, kMaxLength, "page size");
    expect_plain(rope, "MLA takes k_format and k_block_scale alone, for ckv_cache");
    cache.v_format = cache.k_format;
    const bool is_plain = cache.is_uniform();
    if (kpe.present()) {
        kpe.expect(is_plain ? only(ckv.type()) : wide_types_for(type), {ckv[0], ckv[1], kRopeDim},
                   "[pages, page, 64]");
        cache.v_format = format_of(kpe.type());
        cache.rope_dim = kRopeDim;
    }
    set_rows(cache, latent, kpe.present() ? rope : latent, {0, 1, kBroadcast, kForm});
    if (!kpe.present() && is_plain && channels > kRopeDim) split_keys(cache);
}

void read_scales(Cache &cache, const Side &k, const Side &v, std::optional<int32_t> kv_layout) {
    cache.k_scale = read_scale(cache, k, cache.k_format, kv_layout);
    cache.v_scale = read_scale(cache, v, cache.v_format, kv_layout);
}

void read_latent_scales(Cache &cache, const Side &ckv, const Side &kpe) {
    kpe.scale.expect_absent("MLA takes k_scale alone, for both caches");
    cache.k_scale = read_scale(cache, ckv, cache.k_format, HALATION_KV_NHD);
    // Beside block scales it is part of the latent's numbers, and so of the values too.
    if (cache.rope_dim == 0 || !cache.k_format.has_block_scales()) cache.v_scale = cache.k_scale;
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
