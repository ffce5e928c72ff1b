// Emptiness, and numbers at the ends of their ranges.
#include "tests/runtime/harness/devices.h"

namespace halation::tests {
namespace {

using R = Recipe;

Content only_at(int64_t place, double there, double elsewhere) {
    return [=](int64_t, int64_t n) { return n == place ? there : elsewhere; };
}

TEST_P(EveryDevice, GivesZerosForRequestsWithoutKeys) {
    EXPECT_TRUE(gives(paged({0, 7, 0, 1, 0}).averaging(), {0, 4, 0, 1, 0}));
    EXPECT_TRUE(gives(paged({0, 0}).in_csr().averaging(), {0, 0}));
    EXPECT_TRUE(gives(ragged({0}).queries({2}).averaging(), {0, 0}));
    EXPECT_TRUE(gives(dense(2, 0).queries({1, 1}).averaging(), {0, 0}));
    EXPECT_TRUE(computes(paged({0, 3}).queries({40, 1})));
    EXPECT_TRUE(computes(mla({0})));
}

TEST_P(EveryDevice, TakesACacheWithNoPages) {
    Case made(paged({0, 0}));
    for (halation_tensor *cache : {&made.args.k_cache, &made.args.v_cache}) {
        cache->shape[0] = 0;
        cache->data = nullptr;
    }
    EXPECT_TRUE(gives(std::move(made), {0, 0}));
}

TEST_P(EveryDevice, SkipsRequestsWithoutQueries) {
    EXPECT_TRUE(gives(paged({5, 9, 3, 4}).queries({0, 1, 0, 0}).averaging(), {5}));
    EXPECT_TRUE(gives(ragged({5, 9}).queries({0, 0}), {}));
}

TEST_P(EveryDevice, TakesAnEmptyBatch) {
    for (const Recipe &recipe : {paged({}), paged({}).in_csr(), ragged({}), dense(0, 5), mla({})})
        EXPECT_TRUE(computes(recipe));
}

TEST_P(EveryDevice, GivesZerosForRowsThatSeeNothing) {
    EXPECT_TRUE(gives(ragged({3}).queries({5}).averaging(), {0, 0, 1, 1.5, 2}));
    EXPECT_TRUE(computes(ragged({10}).queries({sized(150, 400)}).grouped(1, 1)));
}

// The table has room for long requests, so the call is planned with splits that get no keys.
TEST_P(EveryDevice, IgnoresEmptySplits) {
    EXPECT_TRUE(gives(paged({3, 0}).with(&R::room, 20000).grouped(2, 1).averaging(), {2, 0}));
    EXPECT_TRUE(computes(paged({sized(900, 9000)}).queries({6}).at({2}).grouped(2, 1)));
}

TEST_P(EveryDevice, IgnoresSplitsThatAMaskHides) {
    const int64_t keys = sized(1200, 12000);
    Case made(paged({keys}).grouped(2, 1).holding({}, {}, only_at(keys / 2, 7, 1)));
    made.args.mask = made.buffers.make(HALATION_BOOL, {1, 1, 1, keys});
    auto *visible = static_cast<unsigned char *>(made.args.mask.data);
    std::fill_n(visible, keys, 0);
    visible[keys / 2] = 1;
    EXPECT_TRUE(gives(std::move(made), {7}));
}

TEST_P(EveryDevice, LosesNoKeyOfASplitRequest) {
    const int64_t keys = sized(2048, 65536);
    for (const int64_t place : {int64_t{0}, keys / 2 - 1, keys / 2, keys - 1}) {
        const Content needle = only_at(place, static_cast<double>(keys), 0);
        EXPECT_TRUE(gives(paged({keys}).grouped(2, 1).holding(constant(0), {}, needle), {1}));
    }
}

TEST_P(EveryDevice, KeepsSplitRequestsAndTokensApart) {
    const Content of_request = [](int64_t request, int64_t) { return static_cast<double>(request + 1); };
    const int64_t keys = sized(700, 5000);
    EXPECT_TRUE(gives(paged({keys, keys, 20}).queries({3, 2, 1}).grouped(2, 1).holding({}, {}, of_request),
                      {1, 1, 1, 2, 2, 3}));
}

// One key's logit is thousands above the others', in the first, a middle or the last split.
TEST_P(EveryDevice, RescalesForHugeLogits) {
    const int64_t keys = sized(1000, 20000);
    for (const int64_t place : {int64_t{0}, keys / 3, keys - 1}) {
        const Recipe base = paged({keys}).grouped(2, 1).with(&R::scale, 1.F);
        EXPECT_TRUE(gives(base.holding(constant(16), only_at(place, 16, 8), only_at(place, 5, -3)), {5}));
    }
    EXPECT_TRUE(
        gives(mla({70}).with(&R::scale, 1.F).holding(constant(1), constant(0), only_at(40, 4, 2)), {4}));
}

// A large common logit must cancel exactly between the splits, which a rounded LSE would not.
TEST_P(EveryDevice, WeighsSplitsWithHugeEqualLogits) {
    const int64_t keys = sized(1024, 16384);
    const Content quarter = [=](int64_t, int64_t n) { return n < keys / 4 ? 8.0 : 0.0; };
    for (const double key : {1024.0, -1024.0})
        EXPECT_TRUE(gives(
            paged({keys}).grouped(2, 1).with(&R::scale, 1.F).holding(constant(1024), constant(key), quarter),
            {2}));
}

TEST_P(EveryDevice, RescalesAsLogitsRise) {
    const Content rising = [](int64_t, int64_t n) { return static_cast<double>(n) / 64; };
    const Recipe base = paged({sized(300, 1500)}).grouped(1, 1).holding(constant(1), rising, {});
    EXPECT_TRUE(computes(base));
    EXPECT_TRUE(computes(base.queries({40}).f16()));
}

// A finite stand-in for minus infinity would let the hidden keys win.
TEST_P(EveryDevice, HidesKeysBehindVeryNegativeLogits) {
    for (const double size : {1e3, 1e15}) {
        const Recipe base =
            ragged({3}).holding(constant(size), constant(-size), counting).with(&R::scale, 1.F);
        EXPECT_TRUE(gives(base, {1, 1.5, 2}));
        EXPECT_TRUE(computes(ragged({70}).grouped(1, 1).holding(base.q, base.k, {})));
    }
}

TEST_P(EveryDevice, SumsInF32) {
    const int64_t keys = sized(1500, 70000);
    EXPECT_TRUE(gives(paged({keys}).grouped(2, 1).f16().holding(constant(0), {}, constant(60000)), {60000}));
    EXPECT_TRUE(
        gives(paged({keys}).grouped(2, 1).holding(constant(0), {}, constant(1.0078125)), {1.0078125}));
    EXPECT_TRUE(
        computes(ragged({70}).grouped(1, 1).f16().holding(constant(200), constant(200), constant(60000))));
}

TEST_P(EveryDevice, KeepsSubnormalValuesIfItsChipDoes) {
    constexpr double kSubnormal = 0x1p-15;
    const Recipe base = paged({1}).grouped(1, 1).f16().holding({}, {}, constant(kSubnormal));
    for (const Recipe &recipe : {base, base.quantized(HALATION_F8_E5M2, Scales::none)}) {
        Call call(target, recipe);
        ASSERT_EQ(call.start(), HALATION_OK) << halation_last_error();
        EXPECT_EQ(call.first_channel(), std::vector<double>{keeps_subnormals() ? kSubnormal : 0});
    }
}

// Each of the other keys has a weight that is subnormal in f16, and together they are 1% of the result.
TEST_P(EveryDevice, KeepsManySmallWeightsInF16) {
    const Recipe base = paged({330}).grouped(1, 1).f16().with(&R::scale, 1.F / 64);
    const Recipe peaked = base.holding(constant(1), only_at(0, 10.25, 0), only_at(0, 0, 1));
    EXPECT_TRUE(computes(peaked));
    EXPECT_TRUE(computes(peaked.queries({40})));
}

// Tall tiles guess that a block leaves the peak alone. These keys break the guess by a little, by more than
// the operand holds, and by more than f32 does, in the first block and in a later one.
TEST_P(EveryDevice, RescalesForALateLogitInPrefill) {
    const Recipe base = ragged({300}).queries({40}).grouped(1, 1).with(&R::scale, 1.F / 64);
    for (const int64_t place : {20, 200})
        for (const double logit : {9.0, 12.0, 18.0, 100.0}) {
            const Recipe recipe = base.holding(constant(1), only_at(place, logit, 0), only_at(place, 5, -3));
            EXPECT_TRUE(computes(recipe));
            EXPECT_TRUE(computes(recipe.f16()));
        }
}

TEST_P(EveryDevice, KeepsTheRangeOfBf16) {
    for (const double size : {1e-20, 1e25}) {
        EXPECT_TRUE(computes(paged({40, 40}).queries({1, 40}).grouped(1, 1).holding({}, {}, constant(size))));
    }
}

}  // namespace
}  // namespace halation::tests
