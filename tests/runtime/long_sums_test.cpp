// Many faint keys behind one that dominates, as behind a model's attention sink.
#include <cmath>

#include "tests/runtime/harness/devices.h"

namespace halation::tests {
namespace {

using R = Recipe;

// Key `loud` has a logit of 0 and holds `loud_value`. The others have `logit`, and hold `value`.
Recipe one_loud_key(const Recipe &recipe, int64_t loud, double loud_value, double logit, double value) {
    const auto by_key = [loud](double own, double others) {
        return [=](int64_t, int64_t key) { return key == loud ? own : others; };
    };
    return recipe.non_causal()
        .with(&R::scale, 1 / static_cast<double>(recipe.key_dim))
        .holding(constant(1), by_key(0, logit), by_key(loud_value, value));
}

void expect_same_bits_on_any_threads(Call &call) {
    call.context.threads = 1;
    ASSERT_TRUE(no_fault(call.start_and_judge()));
    const Bytes alone = call.result_bits(0);
    call.reset();
    call.context.threads = 6;
    ASSERT_EQ(call.start(), HALATION_OK);
    EXPECT_TRUE(call.result_bits(0) == alone);
}

TEST_P(EveryDevice, FaintF16WeightsStillCount) {
    const double faint = 2048 * std::exp(-17.5), mean = 1000 * faint / (1 + faint);
    for (const int64_t tokens : {1, 40})
        for (const int64_t loud : {0, 1001, 2048}) {
            const Recipe recipe = paged({2049}).queries({tokens}).grouped(2, 1).f16();
            EXPECT_TRUE(gives(one_loud_key(recipe, loud, 0, -17.5, 1000), std::vector<double>(tokens, mean)))
                << loud;
        }
}

TEST_P(EveryDevice, FaintF16WeightsOfAnFp8CacheStillCount) {
    for (const int64_t tokens : {1, 40}) {
        const Recipe recipe =
            paged({2049}).queries({tokens}).grouped(2, 1).quantized(HALATION_F8_E4M3FN, Scales::none);
        for (const Recipe &typed : {recipe.f16(), recipe.dims(128)})
            EXPECT_TRUE(computes(one_loud_key(typed, 0, 0, -18, 448)));
    }
}

// A late key passes the peak by less, and by more, than f16 has room for.
TEST_P(EveryDevice, F16WeightsDoNotOverflow) {
    for (const double logit : {-0.5, -2.0, -2.75, -2.8125, -6.0})
        for (const int64_t tokens : {1, 70})
            EXPECT_TRUE(
                computes(one_loud_key(paged({400}).queries({tokens}).grouped(2, 1).f16(), 300, 1, logit, 2)));
}

// A hopeful fold takes the smaller rises in its stride, and must leave the larger to the exact one.
TEST_P(Cpu, ALateKeyMayPassThePeakByAnyAmount) {
    for (const double logit : {-1.0, -7.0, -10.0, -14.0, -80.0, -300.0})
        for (const int64_t keys : {400, 1300}) {
            Call call(target,
                      one_loud_key(paged({keys}).queries({32}).grouped(2, 1), keys - 70, 1, logit, 2));
            call.context.threads = 1;
            EXPECT_TRUE(no_fault(call.start_and_judge())) << logit << ' ' << keys;
        }
}

// The logits rise a little in the early blocks, and then leap in each.
TEST_P(Cpu, RisingLogitsHaveTheSameBitsOnAnyThreads) {
    const auto rising = [](int64_t, int64_t key) { return key / 50 * (key < 900 ? 1 : 6); };
    const Recipe recipe = paged({1600}).queries({300}).grouped(2, 1).with(&R::batch_invariant, true);
    Call call(target, recipe.with(&R::scale, 1 / static_cast<double>(recipe.key_dim))
                          .holding(constant(1), rising, [](int64_t, int64_t key) { return key % 7; }));
    expect_same_bits_on_any_threads(call);
}

// One thread, so that no split shortens the sum.
TEST_P(Cpu, F32KeepsItsAccuracyOverAMillionKeys) {
    const Recipe recipe = ragged({1 << 20}).grouped(1, 1).dims(4).with(&R::type, HALATION_F32);
    for (const auto &[tokens, logit] : {std::pair{1, -14.0}, {1, -19.7}, {24, -17.0}}) {
        Call call(target, one_loud_key(recipe.queries({tokens}), 0, 1, logit, 3));
        call.context.threads = 1;
        EXPECT_TRUE(no_fault(call.start_and_judge())) << logit;
    }
}

// Threads change the bands, and with a window each band starts in another segment of the sum.
TEST_P(Cpu, LongSumsHaveOneOrderWhateverTheBands) {
    const Recipe recipe = ragged({33000}).queries({700}).grouped(1, 1).dims(16).window(20000);
    Call call(target, recipe.with(&R::type, HALATION_F32).with(&R::batch_invariant, true));
    expect_same_bits_on_any_threads(call);
}

}  // namespace
}  // namespace halation::tests
