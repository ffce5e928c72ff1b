// The options that change logits or hide keys, and FP8 caches.
#include <cmath>

#include "tests/reference/elements.h"
#include "tests/reference/numbers.h"
#include "tests/runtime/harness/devices.h"

namespace halation::tests {
namespace {

using R = Recipe;

// One request for a decode tile and one for a prefill tile.
Recipe mixed() { return paged({150, 60}).queries({1, 40}).grouped(2, 1); }

TEST_P(EveryDevice, AlignsCausalityToTheBottomRight) {
    EXPECT_TRUE(gives(ragged({7}).queries({3}).averaging(), {3, 3.5, 4}));
    EXPECT_TRUE(gives(ragged({7}).queries({3}).averaging().non_causal(), {4, 4, 4}));
}

TEST_P(EveryDevice, PlacesQueriesWhereTheCallerSays) {
    const Recipe base = paged({9}).queries({3}).averaging();
    EXPECT_TRUE(gives(base.at({0}), {1, 1.5, 2}));
    EXPECT_TRUE(gives(base.at({-2}), {0, 0, 1}));
    EXPECT_TRUE(gives(base.at({500}), {5, 5, 5}));
    EXPECT_TRUE(gives(base.at({10}).window(2), {9, 0, 0}));
    EXPECT_TRUE(computes(mixed().at({70, 3})));
}

TEST_P(EveryDevice, KeepsOneMoreKeyThanTheWindow) {
    EXPECT_TRUE(gives(paged({10}).window(4).averaging(), {8}));
    EXPECT_TRUE(gives(ragged({5}).non_causal().window(1, 2).averaging(), {2, 2.5, 3.5, 4, 4.5}));
    EXPECT_TRUE(gives(ragged({3}).non_causal().window(0, 0).averaging(), {1, 2, 3}));
    EXPECT_TRUE(gives(ragged({3}).window(-1, 2).averaging(), {1, 1.5, 2}));
    EXPECT_TRUE(gives(paged({5}).non_causal().window(INT32_MAX, INT32_MAX).averaging(), {3}));
}

// The keys before each window are NaN, and their pages are gone.
TEST_P(EveryDevice, NeverReadsBeforeAWindow) {
    EXPECT_TRUE(computes(paged({2500, 90, 400}).queries({2, 50, 1}).grouped(2, 1).window(100)));
    EXPECT_TRUE(
        computes(paged({700}).queries({40}).grouped(2, 1).dims(128).pages_of(256).in_csr().window(150)));
    EXPECT_TRUE(computes(dense(1, 300).queries({40}).grouped(2, 1).dims(128).with(&R::room, 400).window(33)));
    EXPECT_TRUE(computes(ragged({sized(200, 900)}).grouped(1, 1).non_causal().window(30, 11)));
}

TEST_P(EveryDevice, TakesAnyFiniteScale) {
    for (const float scale : {0.F, -0.2F, 1e-30F, 0.5F})
        EXPECT_TRUE(computes(mixed().with(&R::scale, scale)));
}

TEST_P(EveryDevice, CapsLogits) {
    EXPECT_TRUE(computes(mixed().with(&R::softcap, 3).with(&R::scale, 0.4F)));
    EXPECT_TRUE(computes(ragged({50}).dims(128).grouped(2, 1).with(&R::softcap, 50)));
    // Both keys saturate the cap, so they weigh the same although their products differ.
    EXPECT_TRUE(
        gives(paged({2}).holding(constant(16), counting, counting).with(&R::softcap, 30).with(&R::scale, 1.F),
              {1.5}));
}

// GPUs take small logits by a polynomial. These pass its reach in the middle blocks of keys, and in some
// rows.
TEST_P(EveryDevice, CapsLogitsOfEverySizeInOneRow) {
    const Content by_rows = [](int64_t, int64_t n) { return n % 40 < 20 ? 1 : -0.05; };
    const Content swelling = [](int64_t, int64_t n) {
        return 0.016 * static_cast<double>(std::min(n, 600 - n));
    };
    const Recipe prompt = paged({600}).queries({70}).grouped(2, 1).dims(128).holding(by_rows, swelling, {});
    for (const float cap : {0.5F, 20.F, 50.F, 1000.F}) {
        EXPECT_TRUE(computes(prompt.with(&R::softcap, cap)));
        EXPECT_TRUE(computes(prompt.queries({1}).with(&R::softcap, cap)));
    }
}

TEST_P(EveryDevice, CountsASinkOnce) {
    EXPECT_TRUE(computes(paged({sized(900, 9000), 4, 0, 50}).queries({1, 1, 1, 40}).with(&R::sinks, true)));
    Case one_more_key(paged({3}).averaging());
    one_more_key.args.sinks = one_more_key.buffers.floats({0, -INFINITY, 80, -80});
    EXPECT_TRUE(gives(std::move(one_more_key), {1.5}));
}

TEST_P(EveryDevice, AddsAlibi) {
    EXPECT_TRUE(computes(
        ragged({300}).grouped(2, 1).dims(128).non_causal().with(&R::alibi, true).with(&R::scale, 0.02F)));
    EXPECT_TRUE(computes(mixed().grouped(4, 2).with(&R::alibi, true)));
    EXPECT_TRUE(computes(ragged({50}).queries({10}).at({20}).non_causal().with(&R::alibi, true)));
}

TEST_P(EveryDevice, AppliesMasksOfEveryTypeAndShape) {
    EXPECT_TRUE(computes(mixed().with(&R::mask, HALATION_BOOL)));
    EXPECT_TRUE(computes(mixed().with(&R::mask, HALATION_F32).with(&R::mask_per_head, false).non_causal()));
    EXPECT_TRUE(computes(mixed().with(&R::mask, HALATION_BF16).with(&R::mask_per_request, false)));
    EXPECT_TRUE(computes(dense(2, 19).f16().with(&R::mask, HALATION_F16).non_causal()));
}

TEST_P(EveryDevice, HidesKeysAtTheMaskThreshold) {
    Case made(ragged({4}).queries({3}).non_causal().averaging());
    const halation_tensor mask =
        made.buffers.floats({0, -1e30, 0, -INFINITY, -1e30, -3.4e38, -1e30, -1e30, -1e4, -1e4, -1e4, -1e30});
    made.args.mask = support::packed(mask.data, HALATION_F32, {1, 1, 3, 4});
    EXPECT_TRUE(gives(std::move(made), {2, 0, 2}));
}

TEST_P(EveryDevice, GivesTheLseInBaseTwo) {
    EXPECT_TRUE(computes(paged({sized(700, 6000), 40})
                             .queries({1, 40})
                             .with(&R::lse_base, HALATION_LSE_BASE_2)
                             .with(&R::sinks, true)));
}

Recipe with_every_option(const Recipe &base) {
    return base.non_causal()
        .window(45, 6)
        .at({90, 11})
        .with(&R::softcap, 4)
        .with(&R::sinks, true)
        .with(&R::alibi, true)
        .with(&R::mask, HALATION_F32);
}

TEST_P(EveryDevice, CombinesEveryOption) {
    EXPECT_TRUE(computes(with_every_option(mixed())));
    EXPECT_TRUE(computes(with_every_option(mixed()).quantized(HALATION_F8_E4M3FN, Scales::token).f16()));
    EXPECT_TRUE(computes(with_every_option(mla({120, 30}).queries({1, 3}))));
}

TEST_P(EveryDevice, ScalesFp8Caches) {
    EXPECT_TRUE(computes(mixed().quantized(HALATION_F8_E4M3FN, Scales::none)));
    EXPECT_TRUE(computes(mixed().dims(128).quantized(HALATION_F8_E4M3FN, Scales::tensor)));
    EXPECT_TRUE(computes(mixed().grouped(4, 2).quantized(HALATION_F8_E5M2, Scales::head).f16()));
    EXPECT_TRUE(computes(
        mixed().grouped(4, 2).quantized(HALATION_F8_E4M3FNUZ, Scales::token).laid_out(HALATION_KV_HND)));
    EXPECT_TRUE(computes(
        paged({sized(700, 7000)}).dims(128).quantized(HALATION_F8_E4M3FN, Scales::token).pages_of(1)));
    EXPECT_TRUE(computes(paged({40}).dims(72).quantized(HALATION_F8_E5M2, Scales::tensor)));
}

TEST_P(EveryDevice, ScalesFp8MlaCaches) {
    EXPECT_TRUE(computes(mla({90, 5}).quantized(HALATION_F8_E4M3FN, Scales::tensor).with(&R::joined, true)));
    EXPECT_TRUE(computes(mla({40}).queries({3}).quantized(HALATION_F8_E4M3FNUZ, Scales::token).f16()));
}

TEST_P(EveryDevice, ReadsBlockedFp8CachesWithLargePages) {
    const Recipe base =
        paged({1100, 64}).grouped(8, 1).dims(128).pages_of(1024).laid_out(HALATION_KV_BLOCKED);
    EXPECT_TRUE(computes(base.quantized(HALATION_F8_E4M3FN, Scales::token).queries({1, 3}).in_csr()));
    EXPECT_TRUE(computes(
        base.quantized(HALATION_F8_E4M3FNUZ, Scales::head).with(&R::values_in_runs, true).window(200)));
}

TEST_P(EveryDevice, KeepsTinyAndHugeValueScalesInF16) {
    const Recipe base =
        mixed().f16().quantized(HALATION_F8_E5M2, Scales::token).holding({}, {}, constant(8192));
    EXPECT_TRUE(computes(base.with(&R::value_scale, 1e-7)));
    EXPECT_TRUE(computes(base.holding({}, {}, constant(0x1p-12)).with(&R::value_scale, 1e6)));
}

TEST_P(EveryDevice, KeepsTheRangeOfBf16OverFp8) {
    const Recipe base = mixed().quantized(HALATION_F8_E4M3FN, Scales::token);
    for (const double size : {1e-15, 1e15}) {
        EXPECT_TRUE(computes(base.with(&R::value_scale, size)));
        EXPECT_TRUE(computes(base.holding(constant(size), {}, {}).with(&R::scale, 0.1 / size)));
    }
}

// With one key, the result is that key's value.
TEST_P(EveryDevice, DecodesEveryFp8Code) {
    for (const int32_t format : {HALATION_F8_E4M3FN, HALATION_F8_E4M3FNUZ, HALATION_F8_E5M2}) {
        for (const int32_t type : {HALATION_BF16, HALATION_F16}) {
            Case made(
                paged({1}).grouped(2, 2).dims(128).quantized(format, Scales::none).with(&R::type, type));
            const int64_t page = *static_cast<const int32_t *>(made.args.block_table.data);
            unsigned char *codes = reference::address(made.args.v_cache, {page});
            for (int code = 0; code < 256; code++) {
                codes[code] = code;
                const double value = reference::load(codes + code, format);
                const bool flushed =
                    type == HALATION_F16 && is_subnormal_in_f16(value) && !keeps_subnormals();
                if (!std::isfinite(value) || flushed) codes[code] = 0;
            }
            EXPECT_TRUE(computes(std::move(made)));
        }
    }
}

TEST_P(EveryDevice, TakesASoftCapOfAnySize) {
    for (const float cap : {1e-45F, 1e-30F, 1e-3F, 129.F, 1e6F, 1e20F, 1e37F, 3.4e38F})
        for (const int64_t tokens : {1, 40})
            EXPECT_TRUE(computes(paged({90}).queries({tokens}).with(&R::softcap, cap)));
}

}  // namespace
}  // namespace halation::tests
