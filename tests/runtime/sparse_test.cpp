// Ranges, lists, and masks whose blocks are skipped.
#include <cmath>

#include "tests/reference/numbers.h"
#include "tests/runtime/harness/devices.h"

namespace halation::tests {
namespace {

using R = Recipe;
using reference::Side;

Range always(int64_t begin, int64_t end) {
    return [=](int64_t /*position*/) { return std::pair{begin, end}; };
}

// One token with this list, whose result is the mean number of its keys.
Case with_list(const Recipe &recipe, const Numbers &entries) {
    Case made(recipe.averaging());
    const halation_tensor list = made.buffers.indices(entries);
    made.args.key_lists = support::packed(list.data, HALATION_I32, {1, 1, list.shape[0]});
    return made;
}

// A value that is NaN spoils any block that is visited, even with a weight of 0.
Case with_traps(const Recipe &recipe, const Numbers &keys) {
    Case made(recipe);
    for (const int64_t key : keys) made.poison(Side::value, 0, key, 0);
    made.holds_nan = false;
    return made;
}

TEST_P(EveryDevice, SeesOnlyTheKeysOfARange) {
    EXPECT_TRUE(gives(paged({9}).averaging().ranged(always(2, 5)), {4}));
    EXPECT_TRUE(gives(paged({9}).averaging().ranged(always(INT32_MIN, INT32_MAX)), {5}));
    for (const Range &empty : {always(5, 5), always(7, 3), always(INT32_MAX, INT32_MIN), always(9, 99)})
        EXPECT_TRUE(gives(paged({9}).averaging().ranged(empty), {0}));
    // Ranges need not move with the position.
    const Range scattered = [](int64_t position) {
        return std::pair{position * 37 % 150, position * 53 % 260};
    };
    for (const Recipe &recipe :
         {paged({300, 70, 0}), paged({260, 90}).queries({140, 2}).dims(128), dense(2, 70).non_causal(),
          mla({200}).queries({3}).window(90), ragged({150, 40}).with(&R::index_type, HALATION_I64)})
        for (const Range &range : {chunks_of(50), scattered}) EXPECT_TRUE(computes(recipe.ranged(range)));
}

TEST_P(EveryDevice, SkipsTheBlocksOutsideItsRanges) {
    for (const int64_t tokens : {1, 70})
        EXPECT_TRUE(computes(
            with_traps(paged({1400}).queries({tokens}).dims(128).ranged(always(500, 800)), {3, 1100})));
}

TEST_P(EveryDevice, SeesOnlyTheKeysOfAList) {
    EXPECT_TRUE(gives(with_list(paged({9}), {8, -1, 0, 4}), {5}));
    EXPECT_TRUE(gives(with_list(paged({9}), {3, 0, 3}), {3}));
    EXPECT_TRUE(gives(with_list(paged({9}), {9, INT32_MAX, INT32_MIN}), {0}));
    EXPECT_TRUE(gives(with_list(paged({9}), {}), {0}));
    // The second run is cut short by the length.
    EXPECT_TRUE(gives(with_list(paged({6}).with(&R::key_run, 4), {1, 1 << 30}), {5.5}));
    EXPECT_TRUE(gives(with_list(paged({6}).with(&R::key_run, INT32_MAX), {1, 0}), {3.5}));
    EXPECT_TRUE(gives(with_list(paged({9}).window(3).ranged(always(0, 8)), {0, 4, 5, 7, 8}), {7}));
}

TEST_P(EveryDevice, FollowsListsThroughEveryKindOfCache) {
    const Recipe prompts = paged({400, 30, 0}).queries({5, 1, 2}).dims(128);
    for (const Recipe &recipe :
         {prompts.listing(150), prompts.listing(9, 16).with(&R::lists_per_head, true).in_csr(),
          prompts.listing(40, 3)
              .with(&R::list_lens, true)
              .with(&R::index_type, HALATION_I64)
              .with(&R::spare_tokens, 2),
          prompts.listing(70).quantized(HALATION_F8_E4M3FN, Scales::token),
          prompts.listing(70).laid_out(HALATION_KV_BLOCKED), prompts.listing_slots(100).with(&R::sinks, true),
          dense(2, 6).listing(5), ragged({9, 40}).listing(20).grouped(40, 2), mla({300, 9}).listing(140),
          mla({300}).queries({2}).grouped(100, 1).listing(140),
          mla({300}).latent_of(448).rope_as_value().grouped(64, 1).listing_slots(140),
          prompts.listing(50, 3)
              .window(200)
              .ranged(chunks_of(180))
              .with(&R::mask, HALATION_F32)
              .with(&R::alibi, true)
              .with(&R::softcap, 5)})
        EXPECT_TRUE(computes(recipe));
}

TEST_P(EveryDevice, SplitsALongList) {
    EXPECT_TRUE(computes(paged({3000}).grouped(2, 1).dims(128).listing(sized(2000, 20000))));
    EXPECT_TRUE(computes(mla({900}).grouped(64, 1).listing(sized(1500, 9000))));
}

bool first_and_last(int64_t /*head*/, int64_t position, int64_t key) {
    return key < 20 || position - key < 300;
}

TEST_P(EveryDevice, SkipsTheBlocksThatAMaskHides) {
    const Recipe base =
        paged({3000}).dims(128).with(&R::mask_per_head, false).with(&R::batch_invariant, true);
    for (const int64_t tokens : {1, 70})
        for (const int32_t type : {HALATION_BOOL, HALATION_F16, HALATION_F32})
            EXPECT_TRUE(
                computes(with_traps(base.queries({tokens}).masked(type, first_and_last), {400, 2000})));
    // Without batch_invariant a GPU's short call may not be worth a screen.
    const Recipe prompt = base.with(&R::batch_invariant, false)
                              .with(&R::kv_lens, Numbers{sized(6000, 9000)})
                              .queries({sized(140, 1400)});
    EXPECT_TRUE(computes(with_traps(prompt.masked(HALATION_BOOL, first_and_last), {400, 2000})));
}

TEST_P(EveryDevice, ScreensAMaskOfAnyForm) {
    // Whole blocks of each kind, which differ by head, and lone keys at the edges of groups.
    const Pattern patches = [](int64_t head, int64_t position, int64_t key) {
        const uint64_t kind = mix({head / 3, position / 100, key / 130}) % 3;
        return kind == 0 || (kind == 1 && key == 127 + position % 2 * 129);
    };
    const Recipe mixed = paged({700, 520, 600}).queries({150, 1, 37}).dims(128);
    for (const int32_t type : {HALATION_BOOL, HALATION_BF16, HALATION_F32})
        for (const Recipe &recipe :
             {mixed.with(&R::mask_width, 704),
              mixed.with(&R::mask_per_head, false).with(&R::mask_width, 704).grouped(3, 1).non_causal(),
              mixed.with(&R::mask_per_head, false).with(&R::mask_per_token, false).ranged(chunks_of(400)),
              mixed.with(&R::mask_by_columns, true).window(300).with(&R::batch_invariant, true)})
            EXPECT_TRUE(computes(recipe.masked(type, patches)));
}

// One such element must keep its block from being skipped, or from running as if unmasked.
TEST_P(EveryDevice, NoticesOneBiasInAMask) {
    for (const bool shown : {false, true})
        for (const double bias : {9.0, std::nan("")}) {
            const Pattern uniform = [shown](int64_t, int64_t, int64_t key) { return shown || key == 0; };
            Case made(paged({600})
                          .queries({40})
                          .dims(128)
                          .masked(HALATION_F32, uniform)
                          .with(&R::mask_width, 608)
                          .with(&R::batch_invariant, true));
            reference::store(reference::address(made.args.mask, {0, 0, 39, 303}), HALATION_F32, bias);
            if (!std::isnan(bias)) {
                EXPECT_TRUE(computes(std::move(made)));
                continue;
            }
            Call call(target, std::move(made));
            ASSERT_EQ(call.start(), HALATION_OK) << halation_last_error();
            EXPECT_TRUE(std::isnan(call.first_channel().back()));
        }
}

TEST_P(EveryDevice, KeepsASparseTokensBitsInEveryChunk) {
    const Recipe whole = paged({sized(500, 900)}).queries({sized(20, 150)}).dims(128);
    for (const Recipe &recipe :
         {whole.listing(150), whole.ranged(chunks_of(97)), whole.masked(HALATION_BOOL, first_and_last)})
        EXPECT_TRUE(no_fault(chunking_fault(target, recipe)));
}

// The CPU sums a long row in segments, which a mask may skip for one chunk and not for another.
TEST_P(Cpu, KeepsItsBitsAcrossSkippedSegments) {
    const Pattern islands = [](int64_t, int64_t position, int64_t key) {
        return (key / 2100 + position / 4) % 7 < 2;
    };
    const Recipe whole = paged({60000}).queries({12}).grouped(1, 1).dims(32).with(&R::type, HALATION_F32);
    EXPECT_TRUE(no_fault(chunking_fault(target, whole.masked(HALATION_F32, islands))));
}

}  // namespace
}  // namespace halation::tests
