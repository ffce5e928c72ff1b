#include "tests/runtime/harness/recipe.h"

#include <array>

namespace halation::tests {
namespace {

using support::text;

std::string listed(const Numbers &numbers) {
    constexpr size_t kMostShown = 12;
    std::string words;
    for (size_t n = 0; n < std::min(numbers.size(), kMostShown); n++)
        words += text(n > 0 ? "," : "", numbers[n]);
    return "[" + words + (numbers.size() > kMostShown ? ",...]" : "]");
}

template <class Value>
std::string unless(const char *name, Value value, Value usual) {
    return value == usual ? "" : text(" ", name, "=", value);
}

}  // namespace

Range chunks_of(int64_t keys) {
    return [keys](int64_t position) {
        return std::pair{position / keys * keys, (position / keys + 1) * keys};
    };
}

Recipe paged(const Numbers &kv_lens) {
    Recipe recipe;
    recipe.kv_lens = kv_lens;
    recipe.q_lens.assign(kv_lens.size(), 1);
    return recipe;
}

Recipe mla(const Numbers &kv_lens) {
    return paged(kv_lens)
        .with(&Recipe::keys, Keys::mla)
        .grouped(16, 1)
        .latent_of(512)
        .with(&Recipe::scale, 0.06F);
}

Recipe ragged(const Numbers &kv_lens) {
    return paged(kv_lens).with(&Recipe::keys, Keys::ragged).queries(kv_lens);
}

Recipe dense(int64_t batch, int64_t length) {
    return ragged(Numbers(batch, length))
        .with(&Recipe::keys, Keys::dense)
        .with(&Recipe::layout, HALATION_BHSD);
}

std::string Recipe::description() const {
    constexpr std::array<const char *, 4> kKeys{"dense", "ragged", "paged", "mla"},
        kScales{"no", "tensor", "head", "token"};
    constexpr std::array<const char *, 12> kTypes{"",     "bf16", "f16", "f32",  "e4m3fn", "e4m3fnuz",
                                                  "e5m2", "",     "",    "bool", "u8",     "e8m0"};
    constexpr std::array<const char *, 5> kSpacings{"packed", "padded", "transposed", "unaligned",
                                                    "reversed"};
    constexpr std::array<const char *, 3> kLayouts{"nhd", "hnd", "blocked"};
    std::string words =
        text(kKeys.at(static_cast<size_t>(keys)), " ", kTypes.at(type), " keys=", listed(kv_lens),
             " q=", listed(q_lens), " heads=", heads, "/", kv_heads, " dim=", key_dim, "/", value_dim, " ",
             kSpacings.at(static_cast<size_t>(spacing)));
    if (layout) words += *layout == HALATION_BHSD ? " bhsd" : " bshd";
    if (keys == Keys::paged || keys == Keys::mla)
        words += text(" page=", page, csr ? " csr " : " ", kLayouts.at(kv_layout),
                      unless("values_in_runs", values_in_runs, false));
    if (fp8 != HALATION_DTYPE_NONE)
        words += text(" ", kTypes.at(fp8), " with ", kScales.at(static_cast<size_t>(scales)), " scales");
    for (const Stored &side : {k_stored, v_stored})
        if (side.type != HALATION_DTYPE_NONE)
            words += text(
                " stored as ", kTypes.at(side.type), unless("format", side.format, 0),
                side.block > 0 ? text(" with ", kTypes.at(side.scale_type), " for each ", side.block) : "");
    if (fp8_queries)
        words += text(" FP8 queries with ", kScales.at(static_cast<size_t>(query_scales)), " scales");
    if (mask != HALATION_DTYPE_NONE) words += text(" mask=", kTypes.at(mask), pattern ? " in a pattern" : "");
    if (range) words += " ranges";
    if (list_entries > 0)
        words += text(" lists=", list_entries, "x", key_run, unless("per_head", lists_per_head, false),
                      unless("lens", list_lens, false), unless("by_slot", by_slot, false));
    if (scale) words += text(" scale=", *scale);
    if (!positions.empty()) words += " positions=" + listed(positions);
    return words + unless("causal", causal, true) + unless("window_left", window_left, -1) +
           unless("window_right", window_right, -1) + unless("softcap", softcap, 0.F) +
           unless("sinks", sinks, false) + unless("alibi", alibi, false) + unless("lse", has_lse, true) +
           unless("lse_base", lse_base, 0) + unless("batch_invariant", batch_invariant, false) +
           unless("chunk_invariant", chunk_invariant, false) + unless("max_q_len", max_q_len, 0) +
           unless("rope", rope_dim, int64_t{0}) + unless("v_in_k", v_in_k, false) +
           unless("room", room, int64_t{0}) + unless("spare_tokens", spare_tokens, int64_t{0}) +
           unless("i64", index_type == HALATION_I64, false);
}

}  // namespace halation::tests
