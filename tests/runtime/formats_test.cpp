// Queries, keys and values of unlike types, packed caches and block scales.
#include <cmath>

#include "tests/reference/numbers.h"
#include "tests/runtime/harness/devices.h"
#include "tests/runtime/harness/operations.h"

namespace halation::tests {
namespace {

using R = Recipe;
using reference::address;

constexpr Stored kBf16{HALATION_BF16}, kF16{HALATION_F16}, kE4m3{HALATION_F8_E4M3FN}, kE5m2{HALATION_F8_E5M2};
constexpr Stored kBareE2m1{HALATION_U8, HALATION_FORMAT_E2M1};

Recipe mixed_batch() { return paged({70, 45}).queries({1, 20}).with(&R::scales, Scales::head); }

TEST_P(EveryDevice, KeysAndValuesEachHaveTheirOwnFormat) {
    const std::vector<Stored> formats{kBf16, kE4m3,      kE5m2,      kE4m3By64, kQ8,
                                      kQ4,   kNvfp4Rows, kMxfp4Rows, kBareE2m1};
    for (size_t k = 0; k < formats.size(); k++)
        for (size_t v = k % sized(4, 1); v < formats.size(); v += sized(4, 1))
            EXPECT_TRUE(computes(mixed_batch().storing(formats[k], formats[v])));
}

TEST_P(EveryDevice, DenseAndRaggedKeysMayBeQuantized) {
    for (const Recipe &keys : {dense(2, 40), dense(1, 33).with(&R::layout, HALATION_BSHD), ragged({37, 2})})
        for (const Stored &format : {kE4m3, kQ8, kNvfp4Rows})
            EXPECT_TRUE(computes(keys.storing(format).with(&R::scales, Scales::head)));
}

TEST_P(EveryDevice, BlocksMayHaveAnyWidthThatDividesTheChannels) {
    for (const auto &[channels, block] : {std::pair{72, 24}, {34, 17}, {48, 16}, {576, 16}, {200, 200}})
        for (Stored format : {kE4m3By128, kNvfp4Rows}) {
            format.block = block;
            const Recipe recipe = mixed_batch().dims(channels, 64).storing(format, kBf16);
            EXPECT_TRUE(computes(recipe));
            EXPECT_TRUE(no_fault(AppendCase(recipe, 2, {20, 3}).fault(target))) << recipe.description();
        }
}

TEST_P(EveryDevice, MlaScalesItsLatentByBlocks) {
    const Recipe base = mla({70, 9}).queries({1, 2}).with(&R::scales, Scales::tensor);
    for (const Recipe &recipe :
         {base.storing(kE4m3By128, kBf16), base.f16().storing(kE4m3By128, kF16).listing(40),
          base.latent_of(448).rope_as_value().storing(kE4m3By64, kBf16),
          base.latent_of(256, 0).storing(kE4m3By128), base.storing(kNvfp4Rows, kBf16),
          base.storing(kQ8, kBf16)}) {
        EXPECT_TRUE(computes(recipe));
        EXPECT_TRUE(no_fault(AppendCase(recipe, 2, {20, 3}).fault(target))) << recipe.description();
    }
}

TEST_P(EveryDevice, F32QueriesGoWithNarrowerKeys) {
    const auto in_f32 = [](const Recipe &recipe) { return recipe.with(&R::type, HALATION_F32); };
    const Recipe batch = in_f32(mixed_batch()).with(&R::spare_tokens, 2);
    for (const Recipe &recipe :
         {batch.storing(kF16), batch.storing(kBf16).laid_out(HALATION_KV_BLOCKED), batch.storing(kBf16, kF16),
          batch.storing(kE4m3), batch.storing(kQ8, kF16), batch.storing(kQ8, kQ4), batch.storing(kE5m2, kF16),
          batch.dims(20).storing(kF16).with(&R::spacing, Spacing::unaligned),
          in_f32(dense(2, 9)).storing(kF16).with(&R::mask, HALATION_F16),
          in_f32(ragged({5, 9})).viewing(576, 512).storing(kF16), in_f32(mla({30})).storing(kBf16),
          in_f32(mla({30})).storing(kE4m3By128, kBf16)})
        EXPECT_TRUE(computes(recipe));
}

TEST_P(Cpu, OnlyOneSideMayBeF32) {
    const Recipe batch = mixed_batch().with(&R::type, HALATION_F32);
    EXPECT_TRUE(computes(batch.storing({HALATION_F32}, kF16)));
    EXPECT_TRUE(computes(batch.storing(kQ8, {HALATION_F32})));
}

TEST_P(EveryDevice, Fp8QueriesTakeEachFormOfScale) {
    for (const Scales scales : {Scales::none, Scales::tensor, Scales::head, Scales::token})
        for (const Recipe &recipe :
             {mixed_batch().dims(128), dense(2, 19).f16().with(&R::softcap, 5), mla({40, 3})})
            EXPECT_TRUE(computes(recipe.with_fp8_queries(scales)));
    EXPECT_TRUE(computes(mixed_batch().laid_out(HALATION_KV_BLOCKED).with_fp8_queries(Scales::token)));
}

// Some kernels multiply these in f16.
TEST_P(EveryDevice, Bf16QueriesKeepTheirRangeOverFp8Keys) {
    for (const double size : {1e-15, 1e6, 1e17}) {
        const Content shrinking = [size](int64_t, int64_t token) {
            return token == 1 ? 0 : size / static_cast<double>(1 + token * token);
        };
        for (const Recipe &recipe :
             {paged({70, 45}).queries({1, 20}).dims(128), mla({40, 9}).queries({1, 3})})
            EXPECT_TRUE(computes(recipe.quantized(HALATION_F8_E4M3FN, Scales::tensor)
                                     .with(&R::scale, 0.1 / size)
                                     .holding(shrinking, {}, {})));
    }
}

// A sum that kept few bits would stop growing, and the result would fall short of the values' mean.
TEST_P(Hardware, Fp8QueriesKeepLongSums) {
    const Recipe recipe = paged({131072})
                              .queries({130})
                              .grouped(1, 1)
                              .dims(128)
                              .with(&R::chunk_invariant, true)
                              .with_fp8_queries(Scales::tensor);
    EXPECT_TRUE(gives(recipe.holding(constant(0), {}, constant(1.125)), std::vector<double>(130, 1.125)));
    EXPECT_TRUE(computes(recipe.with(
        &R::v, Content([](int64_t, int64_t key) { return 1 + static_cast<double>(key % 7) / 8; }))));
}

TEST_P(EveryDevice, QuantizedCachesGiveTheSameBitsInAnyChunk) {
    for (const Stored &format : {kQ8, kNvfp4Rows})
        EXPECT_TRUE(no_fault(chunking_fault(target, paged({90}).queries({24}).storing(format))));
}

TEST_P(EveryDevice, AppendsFitEveryFormatsScales) {
    for (const Stored &format : {kQ8, kQ4, kNvfp4Rows, kMxfp4Rows, kE4m3By64, kBareE2m1, kE5m2}) {
        AppendCase append(paged({}).storing(format, kBf16).with(&R::scales, Scales::token), 2, {5, 30});
        append.args.compute_scales = 1;
        EXPECT_TRUE(no_fault(append.fault(target))) << format.format << " " << format.scale_type;
    }
}

TEST_P(EveryDevice, AppendsRoundF32TokensAndNeedNoValues) {
    for (const Stored &format : {kF16, kBf16, kE4m3, kQ4}) {
        const Recipe recipe =
            paged({}).with(&R::type, HALATION_F32).storing(format).with(&R::scales, Scales::token);
        EXPECT_TRUE(no_fault(AppendCase(recipe, 2, {5, 30}).fault(target)));
        AppendCase keys_alone(recipe, 2, {5, 30});
        keys_alone.args.v = keys_alone.args.v_cache = keys_alone.args.v_scale = {};
        keys_alone.args.v_format = HALATION_FORMAT_NONE;
        keys_alone.args.compute_scales = format.is_quantized() ? 1 : 0;
        EXPECT_TRUE(no_fault(keys_alone.fault(target)));
    }
}

// Appends one token of 32 channels, which start with `values` and then are 0. Returns the case.
AppendCase appended(const support::Target &target, const Stored &format, const std::vector<double> &values) {
    AppendCase append(
        paged({}).grouped(1, 1).dims(32).pages_of(1).with(&R::type, HALATION_F32).storing(format), 1, {0});
    for (size_t d = 0; d < 32; d++)
        reference::store(address(append.args.k, {0, 0, static_cast<int64_t>(d)}), HALATION_F32,
                         d < values.size() ? values[d] : 0);
    EXPECT_TRUE(no_fault(append.fault(target)));
    return append;
}

Bytes first_bytes(const halation_tensor &tensor, size_t count) {
    return {address(tensor, {}), address(tensor, {}) + count};
}

TEST_P(EveryDevice, AppendsWriteTheBytesThatWereWorkedOutOnPaper) {
    // A step of 1, and ties away from zero.
    EXPECT_EQ(first_bytes(appended(target, kQ8, {-127, 0.5, -2.5, 0.49}).args.k_cache, 6),
              (Bytes{0x00, 0x3c, 0x81, 1, 0xfd, 0}));
    // The first of two extremes is code 0, and the other saturates. Channels 16 on are in the high halves.
    EXPECT_EQ(first_bytes(appended(target, kQ4, {16, -16, 1, 3}).args.k_cache, 6),
              (Bytes{0x00, 0xc0, 0x80, 0x8f, 0x88, 0x87}));
    EXPECT_EQ(first_bytes(appended(target, kQ4, {}).args.k_cache, 3), (Bytes{0x00, 0x80, 0x88}));
    // 6.5 / 6 rounds up to a scale of 2, and ties go to even codes.
    const AppendCase mx = appended(target, kMxfp4Rows, {6.5, -0.5, 1.5, 5});
    EXPECT_EQ(first_bytes(mx.args.k_block_scale, 1), Bytes{128});
    EXPECT_EQ(first_bytes(mx.args.k_cache, 2), (Bytes{0x85, 0x42}));
    // The second block is of zeros.
    const AppendCase nv = appended(target, kNvfp4Rows, {12, 1});
    EXPECT_EQ(first_bytes(nv.args.k_block_scale, 2), (Bytes{0x40, 0}));
    EXPECT_EQ(first_bytes(nv.args.k_cache, 9), (Bytes{0x17, 0, 0, 0, 0, 0, 0, 0, 0}));
}

TEST_P(EveryDevice, AnAppendedNanShowsInItsBlocksScale) {
    EXPECT_EQ(first_bytes(appended(target, kMxfp4Rows, {1, NAN}).args.k_block_scale, 1), Bytes{255});
    EXPECT_EQ(first_bytes(appended(target, kNvfp4Rows, {1, NAN}).args.k_block_scale, 2), (Bytes{0x7f, 0}));
}

TEST_P(EveryDevice, BadFormatsAreRefusedByName) {
    using Args = halation_attention_args;
    const Recipe plain = paged({5}), packed = plain.storing(kNvfp4Rows);
    const std::vector<std::tuple<Recipe, const char *, std::function<void(Args &)>>> faults{
        {plain, "k_format", [](Args &a) { a.k_format = HALATION_FORMAT_Q8_0; }},
        {plain, "v_format", [](Args &a) { a.v_format = 4; }},
        {packed, "v_format", [](Args &a) { a.v_format = HALATION_FORMAT_NONE; }},
        {packed, "k_cache", [](Args &a) { a.k_format = HALATION_FORMAT_Q4_0; }},
        {packed, "k_block_scale", [](Args &a) { a.k_block_scale.shape[3] = 3; }},
        {packed, "k_block_scale", [](Args &a) { a.k_block_scale.shape[3] = 8; }},
        {packed, "v_block_scale", [](Args &a) { a.v_block_scale.shape[1] = 1; }},
        {packed, "v_block_scale", [](Args &a) { a.v_block_scale.dtype = HALATION_F8_E5M2; }},
        {packed, "blocked", [](Args &a) { a.kv_layout = HALATION_KV_BLOCKED; }},
        {plain.storing(kQ8), "k_block_scale", [](Args &a) { a.k_block_scale = a.lse; }},
        {plain, "v_cache", [](Args &a) { a.v_cache.dtype = HALATION_F16; }},
        {plain.storing(kQ8, kBf16).with(&R::scales, Scales::head), "v_scale",
         [](Args &a) { a.v_scale = a.k_scale; }},
        {plain, "q_scale", [](Args &a) { a.q_scale = a.lse; }},
        {plain.with_fp8_queries(Scales::head), "q_scale", [](Args &a) { a.q_scale.shape[0] = 3; }},
        {plain.with_fp8_queries(Scales::none), "k_cache",
         [](Args &a) { a.k_cache.dtype = HALATION_F8_E5M2; }},
        {plain.with_fp8_queries(Scales::none), "out", [](Args &a) { a.out.dtype = HALATION_F8_E4M3FN; }},
        {plain.with_fp8_queries(Scales::none), "k_block_scale", [](Args &a) { a.k_block_scale = a.lse; }},
        {mla({5}).storing(kE4m3By128, kBf16), "kpe_cache",
         [](Args &a) { a.kpe_cache.dtype = HALATION_F8_E4M3FN; }},
        {mla({5}).storing(kE4m3By128, kBf16), "v_block_scale",
         [](Args &a) { a.v_block_scale = a.k_block_scale; }}};
    for (const auto &[recipe, word, spoil] : faults) {
        Call call(target, recipe);
        spoil(call.args);
        EXPECT_TRUE(no_fault(call.refusal_fault(call.start(), word)));
    }
}

}  // namespace
}  // namespace halation::tests
