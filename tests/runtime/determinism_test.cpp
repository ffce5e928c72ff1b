// When results are the same to the bit.
#include "tests/runtime/harness/devices.h"

namespace halation::tests {
namespace {

using R = Recipe;

Bytes bits_of(const support::Target &target, const Recipe &recipe, int64_t request, int32_t threads = 0) {
    Call call(target, recipe);
    call.context.threads = threads;
    support::check(call.start());
    return call.result_bits(request);
}

TEST_P(EveryDevice, RepeatsItsBits) {
    Call call(target, paged({sized(800, 20000), 100}).queries({1, 40}).grouped(2, 1));
    ASSERT_TRUE(no_fault(call.start_and_judge()));
    const Bytes decode = call.result_bits(0), prefill = call.result_bits(1);
    for (int64_t repeat = 0; repeat < sized(1, 10); repeat++) {
        call.reset();
        ASSERT_EQ(call.start(), HALATION_OK);
        EXPECT_TRUE(call.result_bits(0) == decode);
        EXPECT_TRUE(call.result_bits(1) == prefill);
    }
}

// The same request, as the second of three.
Recipe among_others(const Recipe &alone, const Numbers &other_queries, int64_t other_keys) {
    return alone.with(&R::kv_lens, Numbers{other_keys, alone.kv_lens[0], 50})
        .queries({other_queries[0], alone.q_lens[0], other_queries[1]})
        .with(&R::identities, Numbers{1, 0, 2});
}

TEST_P(EveryDevice, KeepsARequestsBitsInAnyBatch) {
    const int64_t keys = sized(400, 9000);
    const Recipe decode = paged({keys}).grouped(2, 1);
    for (const Recipe &recipe :
         {decode, decode.queries({5}), decode.queries({12}), decode.queries({40}).window(100),
          decode.quantized(HALATION_F8_E4M3FN, Scales::token), mla({keys / 8})}) {
        const Recipe alone = recipe.with(&R::batch_invariant, true);
        SCOPED_TRACE(alone.description());
        Call call(target, alone);
        ASSERT_TRUE(no_fault(call.start_and_judge()));
        const Bytes bits = call.result_bits(0);
        EXPECT_TRUE(bits_of(target, among_others(alone, {1, 1}, sized(9, 30000)), 1) == bits);
        EXPECT_TRUE(bits_of(target, among_others(alone, {2, sized(20, 50)}, 3), 1) == bits);
    }
}

TEST_P(Cpu, KeepsARequestsBitsOnAnyNumberOfThreads) {
    const Recipe recipe = paged({20000, 900}).queries({1, 200}).grouped(2, 1).with(&R::batch_invariant, true);
    for (const int64_t request : {0, 1}) {
        const Bytes bits = bits_of(target, recipe, request, 1);
        for (const int32_t threads : {2, 7})
            EXPECT_TRUE(bits_of(target, recipe, request, threads) == bits) << threads;
    }
}

}  // namespace
}  // namespace halation::tests
