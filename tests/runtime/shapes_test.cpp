// The forms in which queries, keys and values can be given.
#include "tests/runtime/harness/devices.h"

namespace halation::tests {
namespace {

using R = Recipe;

TEST_P(EveryDevice, DecodesAroundPageAndBlockEdges) {
    EXPECT_TRUE(computes(paged({1, 15, 16, 17, 63, 64, 65, 129, sized(260, 3001)}).grouped(8, 2).dims(128)));
}

TEST_P(EveryDevice, ReadsBothCacheLayoutsThroughBothTables) {
    const Recipe base = paged({75, 3, 130}).f16();
    EXPECT_TRUE(computes(base.laid_out(HALATION_KV_HND)));
    EXPECT_TRUE(computes(base.laid_out(HALATION_KV_HND).in_csr()));
    EXPECT_TRUE(computes(base.in_csr()));
}

TEST_P(EveryDevice, ReadsBlockedCaches) {
    const Recipe base = paged({70, 33}).queries({1, 3}).laid_out(HALATION_KV_BLOCKED);
    EXPECT_TRUE(computes(base));
    EXPECT_TRUE(computes(base.with(&R::values_in_runs, true).f16()));
    EXPECT_TRUE(computes(base.pages_of(5).dims(72, 40)));
    EXPECT_TRUE(computes(base.queries({40, 1}).grouped(2, 1)));
}

// Whole runs of values are transposed at once. A window, the last key or a page's end can break a run.
TEST_P(Cpu, ReadsBlockedValuesInRunsAndAroundThem) {
    const Recipe base = paged({333, 128, 200}).queries({1, 2, 40}).laid_out(HALATION_KV_BLOCKED);
    for (const Recipe &typed :
         {base, base.with(&R::type, HALATION_F32), base.quantized(HALATION_F8_E4M3FN, Scales::token)})
        for (const Recipe &recipe : {typed.window(101), typed.with(&R::values_in_runs, true).dims(48, 80),
                                     typed.pages_of(4), typed.pages_of(40), typed.dims(64, 35)})
            EXPECT_TRUE(computes(recipe));
}

TEST_P(EveryDevice, TakesAnyPageSize) {
    for (const int64_t page : {1, 2, 7, 48, 64, 256, 1024, 1500})
        EXPECT_TRUE(
            computes(paged({page + 70, 9}).grouped(2, 1).pages_of(page).with(&R::csr, page % 2 == 1)));
}

TEST_P(EveryDevice, PrefillsFromAnyPageSize) {
    for (const int64_t page : {1, 5, 8, 16, 24, 128, 256})
        EXPECT_TRUE(computes(
            paged({sized(270, 900)}).queries({sized(20, 333)}).grouped(2, 1).dims(128).pages_of(page)));
}

TEST_P(EveryDevice, TakesFullPagesWithoutLastPageLengths) {
    Case made(paged({48, 16, 0}).in_csr());
    made.args.kv_last_page_len = {};
    EXPECT_TRUE(computes(std::move(made)));
}

TEST_P(EveryDevice, LetsRequestsSharePages) {
    Case made(paged({40, 40}));
    auto *table = static_cast<int32_t *>(made.args.block_table.data);
    std::copy_n(table, 2, table + made.args.block_table.strides[0]);
    EXPECT_TRUE(computes(std::move(made)));
}

TEST_P(EveryDevice, TakesAnyGroupSize) {
    for (const auto &[heads, kv_heads] : {std::pair{3, 3}, {10, 2}, {7, 1}, {32, 2}, {33, 1}, {150, 1}})
        EXPECT_TRUE(computes(paged({50, 21}).grouped(heads, kv_heads)));
    EXPECT_TRUE(computes(ragged({45}).grouped(7, 1)));
}

TEST_P(EveryDevice, PrefillsDenseTensors) {
    EXPECT_TRUE(computes(dense(sized(1, 2), sized(256, 512)).grouped(sized(1, 3), sized(1, 3)).dims(128)));
    EXPECT_TRUE(computes(dense(2, sized(70, 391)).with(&R::layout, HALATION_BSHD).f16()));
    EXPECT_TRUE(computes(dense(1, sized(131, 600)).grouped(1, 1).non_causal()));
}

// Tiles are taken by sections of heads. These counts leave a short section between the full ones.
TEST_P(Gpu, PrefillsEveryHeadOfManySections) {
    for (const int64_t heads : {sized(17, 701), sized(23, 997)})
        EXPECT_TRUE(computes(dense(1, 130).grouped(heads, heads).dims(16)));
    const int64_t heads = sized(17, 701);
    EXPECT_TRUE(computes(ragged({130, 70}).grouped(heads, heads).dims(16)));
}

TEST_P(EveryDevice, TakesPaddedDenseKeys) {
    const Recipe base = dense(3, 90).with(&R::kv_lens, Numbers{90, 2, 41});
    EXPECT_TRUE(computes(base.queries({1, 1, 1})));
    EXPECT_TRUE(computes(base.queries({20, 20, 20}).with(&R::layout, HALATION_BSHD)));
    EXPECT_TRUE(computes(base.queries({3, 0, 1}).with(&R::layout, std::nullopt)));
}

TEST_P(EveryDevice, PrefillsRaggedTensors) {
    EXPECT_TRUE(computes(ragged({1, sized(70, 400), 33, sized(5, 129)}).grouped(2, 1).dims(128)));
    EXPECT_TRUE(computes(ragged({80, 7, 140}).queries({1, 1, 1})));
}

TEST_P(EveryDevice, TakesFourDimensionalQueriesWithAnyKeys) {
    EXPECT_TRUE(
        computes(paged({30, 50}).queries({18, 18}).pages_of(1).with(&R::layout, HALATION_BSHD).non_causal()));
    EXPECT_TRUE(computes(ragged({30, 50}).queries({3, 3}).with(&R::layout, HALATION_BHSD)));
    EXPECT_TRUE(computes(mla({20, 9}).queries({2, 2}).with(&R::layout, HALATION_BSHD)));
}

TEST_P(EveryDevice, MixesDecodeAndPrefillInOneCall) {
    EXPECT_TRUE(computes(paged({sized(300, 2000), sized(90, 700), 41, 17, 16, 100})
                             .queries({1, sized(70, 300), 4, 17, 16, 0})
                             .dims(128)));
}

TEST_P(EveryDevice, DecodesSeveralTokensOfEachRequest) {
    for (const int64_t tokens : {2, 5, 9})
        EXPECT_TRUE(computes(paged({sized(200, 2050), 66}).queries({tokens, tokens}).grouped(4, 1)));
}

TEST_P(EveryDevice, TakesEveryHeadDimension) {
    for (const auto &[key_dim, value_dim] : {std::pair{8, 8},
                                             {40, 96},
                                             {96, 96},
                                             {136, 64},
                                             {192, 128},
                                             {256, 256},
                                             {264, 264},
                                             {64, 512},
                                             {512, 512}}) {
        EXPECT_TRUE(computes(paged({45, 24}).queries({1, 18}).grouped(2, 1).dims(key_dim, value_dim)));
        EXPECT_TRUE(computes(ragged({sized(20, 150)}).grouped(2, 1).dims(key_dim, value_dim).f16()));
    }
}

TEST_P(Cpu, TakesOddHeadDimensionsAndF32) {
    for (const int32_t type : {HALATION_F32, HALATION_BF16, HALATION_F16}) {
        for (const auto &[key_dim, value_dim] : {std::pair{1, 1}, {3, 13}, {17, 5}, {128, 128}, {511, 509}}) {
            EXPECT_TRUE(computes(dense(2, 37).dims(key_dim, value_dim).with(&R::type, type)));
            EXPECT_TRUE(computes(paged(Numbers(16, 70)).dims(key_dim, value_dim).with(&R::type, type)));
        }
    }
    EXPECT_TRUE(computes(mla({70}).with(&R::type, HALATION_F32)));
    EXPECT_TRUE(
        computes(paged({70}).with(&R::type, HALATION_F32).quantized(HALATION_F8_E5M2, Scales::token)));
}

TEST_P(EveryDevice, DecodesMla) {
    EXPECT_TRUE(computes(mla({1, 65, 0, sized(150, 1700)}).pages_of(1).in_csr()));
    EXPECT_TRUE(computes(mla({70}).with(&R::joined, true).grouped(5, 1).f16()));
    EXPECT_TRUE(computes(mla({sized(70, 500), 3})
                             .queries({sized(1, 2), sized(0, 3)})
                             .grouped(128, 1)
                             .pages_of(64)
                             .with(&R::joined, true)));
}

TEST_P(EveryDevice, LeavesOutTheLse) {
    EXPECT_TRUE(computes(paged({sized(600, 5000), 40}).queries({1, 40}).with(&R::has_lse, false)));
}

// More than a grid's second and third dimensions hold.
TEST_P(Hardware, TakesVeryManyRequestsOrHeads) {
    constexpr int64_t kMany = 70000;
    EXPECT_TRUE(computes(paged(Numbers(kMany, 2)).grouped(1, 1).dims(8).pages_of(2)));
    EXPECT_TRUE(computes(paged({3}).grouped(kMany, kMany).dims(8).pages_of(4)));
    EXPECT_TRUE(computes(paged({3}).grouped(kMany, 1).dims(8)));
}

// A server's step: hundreds of requests of very different lengths, with one token in each page.
TEST_P(Hardware, DecodesASkewedBatch) {
    Numbers lengths;
    for (int64_t n = 0; n < 300; n++)
        lengths.push_back(n % 37 == 5 ? 3000 + 11 * n : static_cast<int64_t>(mix({n}) % 200));
    EXPECT_TRUE(computes(paged(lengths).grouped(4, 1).dims(128).pages_of(1).in_csr()));
}

}  // namespace
}  // namespace halation::tests
