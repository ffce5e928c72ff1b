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

// A GPU splits a request of this many keys by its own length.
TEST_P(EveryDevice, KeepsALongRequestsBitsInAnyBatch) {
    const Recipe decode =
        paged({sized(34000, 600000)}).grouped(2, 1).pages_of(64).with(&R::batch_invariant, true);
    for (const Recipe &alone : {decode.dims(128), decode.queries({9}).in_csr()}) {
        SCOPED_TRACE(alone.description());
        Call call(target, alone);
        ASSERT_TRUE(no_fault(call.start_and_judge()));
        EXPECT_TRUE(bits_of(target, among_others(alone, {1, 40}, sized(900, 70000)), 1) ==
                    call.result_bits(0));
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

TEST_P(EveryDevice, KeepsATokensBitsInAnyChunk) {
    const Recipe prompt = paged({sized(150, 700)}).queries({sized(45, 300)}).grouped(3, 1);
    const Recipe latent = mla({sized(70, 400)}).queries({sized(9, 90)}).grouped(5, 1);
    for (const Recipe &recipe :
         {prompt, prompt.f16().window(37).with(&R::sinks, true), prompt.with(&R::keys, Keys::ragged),
          prompt.with(&R::softcap, 3).with(&R::alibi, true).with(&R::mask, HALATION_F32),
          prompt.quantized(HALATION_F8_E4M3FN, Scales::token).window(70), latent,
          latent.latent_of(448).rope_as_value()})
        EXPECT_TRUE(no_fault(chunking_fault(target, recipe)));
}

// Kernels treat such logits with more care, which must not reach the other rows of a tile.
TEST_P(EveryDevice, KeepsATokensBitsBesideExtremeLogits) {
    const Content sometimes_huge = [](int64_t, int64_t n) {
        return n % 7 == 3 ? 300 : 0.1 * static_cast<double>(n % 5);
    };
    const Content rising = [](int64_t, int64_t n) { return static_cast<double>(n) / 16; };
    const Content by_turns = [](int64_t, int64_t n) { return n % 3 == 0 ? 1 : 0.01; };
    const Recipe prompt = paged({sized(200, 700)}).queries({sized(40, 300)}).grouped(2, 1);
    for (const Recipe &typed : {prompt, prompt.f16()}) {
        EXPECT_TRUE(no_fault(chunking_fault(target, typed.holding(sometimes_huge, {}, {}))));
        EXPECT_TRUE(no_fault(chunking_fault(target, typed.holding(by_turns, rising, {}))));
        EXPECT_TRUE(no_fault(
            chunking_fault(target, typed.dims(128).with(&R::softcap, 30).holding(sometimes_huge, {}, {}))));
        EXPECT_TRUE(no_fault(chunking_fault(target, typed.dims(128).with(&R::alibi, true))));
    }
}

// Without chunk_invariant, the decode of these would be split.
TEST_P(EveryDevice, KeepsATokensBitsAfterManyKeys) {
    EXPECT_TRUE(
        no_fault(chunking_fault(target, paged({sized(1100, 9000)}).queries({sized(9, 90)}).grouped(2, 1))));
}

// The sums of f32 start afresh every few thousand keys. These queries, and their windows, lie across such
// places.
TEST_P(Cpu, KeepsATokensBitsAcrossSegments) {
    const Recipe recipe = paged({12288 + 60}).queries({150}).grouped(3, 1).with(&R::type, HALATION_F32);
    EXPECT_TRUE(no_fault(chunking_fault(target, recipe)));
    EXPECT_TRUE(no_fault(chunking_fault(target, recipe.window(6144))));
}

}  // namespace
}  // namespace halation::tests
