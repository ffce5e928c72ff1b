// A NaN that a query sees reaches its result, and nothing else. kernels_test.cpp tries each kernel too.
#include <cmath>
#include <cstring>

#include "tests/reference/numbers.h"
#include "tests/runtime/harness/devices.h"
#include "tests/runtime/harness/operations.h"

namespace halation::tests {
namespace {

using R = Recipe;
using reference::address;
using reference::Side;

// The first request is spoilt, and the second must stay right.
std::vector<Recipe> decode_and_prefill(int64_t keys) {
    const Recipe decode = paged({keys, 70}).non_causal();
    return {decode, decode.queries({40, 20}), decode.f16(), decode.queries({40, 20}).f16()};
}

TEST_P(EveryDevice, ANanInAQueryOrAKeySpoilsItsRows) {
    const int64_t keys = sized(300, 5000);
    for (const Recipe &plain : decode_and_prefill(keys)) {
        const Recipe with_options = plain.with(&R::softcap, 30).with(&R::sinks, true).with(&R::alibi, true);
        for (const Recipe &recipe : {plain, with_options}) {
            EXPECT_TRUE(computes(std::move(Case(recipe).poison_query(0, 0, 5))));
            for (const int64_t key : {int64_t{0}, keys - 1})
                EXPECT_TRUE(computes(std::move(Case(recipe).poison(Side::key, 0, key, 63)))) << key;
        }
    }
}

TEST_P(EveryDevice, ANanInAValueSpoilsOnlyItsChannel) {
    for (const Recipe &recipe : decode_and_prefill(300))
        EXPECT_TRUE(computes(std::move(Case(recipe).poison(Side::value, 0, 150, 9))));
}

TEST_P(EveryDevice, TheNanOfEachFp8FormatCounts) {
    for (const int32_t format : {HALATION_F8_E4M3FN, HALATION_F8_E4M3FNUZ, HALATION_F8_E5M2})
        for (const Recipe &recipe : decode_and_prefill(100))
            for (const Side side : {Side::key, Side::value})
                EXPECT_TRUE(
                    computes(std::move(Case(recipe.quantized(format, Scales::head)).poison(side, 0, 77, 2))));
}

TEST_P(EveryDevice, ANanInAScaleOrASinkCounts) {
    for (const Recipe &recipe : decode_and_prefill(100))
        for (const auto tensor : {&halation_attention_args::k_scale, &halation_attention_args::v_scale,
                                  &halation_attention_args::sinks}) {
            Case made(recipe.quantized(HALATION_F8_E4M3FN, Scales::head).with(&R::sinks, true));
            std::memset((made.args.*tensor).data, 0xff, sizeof(float));
            made.holds_nan = true;
            EXPECT_TRUE(computes(std::move(made)));
        }
}

// There are more queries than keys, so the first ones lie before key 0. The others all see it.
TEST_P(EveryDevice, AQueryThatSeesNoKeyGetsZeroBesideANan) {
    for (const int64_t tokens : {4, 50}) {
        Case made(paged({2}).queries({tokens}));
        made.poison(Side::value, 0, 0, 3).poison_query(0, 0, 0);
        EXPECT_TRUE(computes(std::move(made)));
    }
}

TEST_P(Cpu, F32KeepsNan) {
    for (const int64_t tokens : {1, 40}) {
        Case made(paged({90, 90}).queries({tokens, tokens}).with(&R::type, HALATION_F32));
        made.poison(Side::key, 0, 0, 1).poison(Side::value, 1, 0, 1);
        EXPECT_TRUE(computes(std::move(made)));
    }
}

TEST_P(EveryDevice, AMergeKeepsNan) {
    for (const int32_t type : {HALATION_BF16, HALATION_F16}) {
        const MergeCase merge(type, {3, 5, 2, 160}, Spacing::packed,
                              [](int64_t state, int64_t, int64_t) { return state; });
        // In each place of the fold, and then in a channel alone.
        for (int64_t state = 0; state < 3; state++)
            std::memset(address(merge.args.lses, {state, state, 0}), 0xff, sizeof(float));
        std::memset(address(merge.args.outs, {1, 3, 0, 140}), 0xff, 2);
        EXPECT_TRUE(no_fault(merge.fault(target)));
    }
}

}  // namespace
}  // namespace halation::tests
