// Batches that a GPU deals out in each of its ways.
#include "tests/runtime/harness/devices.h"

namespace halation::tests {
namespace {

using R = Recipe;

// From fewer tiles than CTAs to several rounds of them.
TEST_P(Gpu, DealsLikeRequestsOfAnyNumber) {
    for (const int64_t batch : {int64_t{1}, int64_t{2}, sized(3, 40), sized(6, 131), sized(11, 250)})
        EXPECT_TRUE(computes(paged(Numbers(batch, 520)).grouped(4, sized(1, 2)).dims(128))) << batch;
}

TEST_P(Gpu, DealsEvenlyAroundRequestsWithNoWork) {
    const Recipe bounded =
        paged({700, 700, 0, 690}).queries({2, 0, 1, 2}).grouped(2, 1).dims(128).with(&R::max_q_len, 2);
    EXPECT_TRUE(computes(bounded));
    EXPECT_TRUE(computes(bounded.window(300)));
}

TEST_P(Gpu, TakesAPromptAmongEmptySlots) {
    Numbers tokens(130, 0);
    tokens[77] = 130;
    EXPECT_TRUE(computes(paged(Numbers(130, 140)).queries(tokens).grouped(2, 1)));
}

// Each of the two launches plans over only the run of slots that holds its own requests.
TEST_P(Gpu, TakesPromptsAndDecodesAnywhereAmongEmptySlots) {
    for (const size_t first : {0, 61, 159}) {
        Numbers tokens(200, 0), keys(200, 0);
        for (const size_t n : {1, 2, 39}) {
            tokens[first + n] = 1;
            keys[first + n] = n == 2 ? sized(900, 20000) : 70;
        }
        tokens[first] = 70;
        keys[first] = sized(700, 9000);
        tokens[first + 40] = keys[first + 40] = 40;
        EXPECT_TRUE(computes(paged(keys).queries(tokens).grouped(2, 1).dims(128).in_csr())) << first;
    }
}

// A tile of queries is one bulk copy if it holds whole groups of heads or lies within one, and is full.
TEST_P(Gpu, LoadsTilesOfQueriesForAnyGroup) {
    for (const int64_t group : {1, 6, 16, 256}) {
        const int64_t tokens = 270 / group + 1;
        const Recipe two =
            paged({tokens + 3, tokens}).queries({tokens, tokens}).grouped(2 * group, 2).dims(128);
        EXPECT_TRUE(computes(two.with(&R::spacing, Spacing::padded))) << group;
    }
}

// Such a batch has a ticket for each head of each request, which may have several tiles or none.
TEST_P(Gpu, TakesManyShortRequestsOfMixedLengths) {
    Numbers tokens(140), keys(140);
    for (size_t n = 0; n < tokens.size(); n++) {
        tokens[n] = n % 10 == 0 ? 0 : n % 37 == 0 ? 12 : n == 101 ? 30 : 1;
        keys[n] = 30 + static_cast<int64_t>(n % 7);
    }
    EXPECT_TRUE(computes(paged(keys).queries(tokens).grouped(2, 1).dims(128).in_csr()));
}

TEST_P(Gpu, TakesMoreRequestsThanItWouldSurvey) {
    Numbers tokens(8200, 0);
    for (size_t n = 0; n < tokens.size(); n += sized(400, 2)) tokens[n] = 1;
    tokens.back() = 20;
    EXPECT_TRUE(computes(paged(Numbers(tokens.size(), 20)).queries(tokens).grouped(2, 1).dims(16).in_csr()));
}

}  // namespace
}  // namespace halation::tests
