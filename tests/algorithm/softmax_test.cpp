#include "generators/algorithm/softmax.h"

#include <gtest/gtest.h>

#include <cmath>

#include "generators/algorithm/normalize.h"
#include "generators/cpu/directives.h"

namespace halation::algorithm {
namespace {

constexpr int kBlock = 4;

struct Result {
    float mean, log_total;
    float peak, total, mix;
};

struct Sum {
    std::vector<float> logits, values;  // whole blocks; logits are in base 2
    State start = State::empty();
    float slack = 0;
    Expr sink{};

    Result run() {
        const Halide::Buffer<float> given(logits.data(), static_cast<int>(logits.size()));
        const Halide::Buffer<float> weighed(values.data(), given.width());
        const Tiling tiling{1, kBlock, Halide::Float(32), cpu::polynomial_exp2(5), slack};
        const Expr term = clamp(b * kBlock + j, 0, given.width() - 1);
        Func logit;
        logit(j, i, b) = given(term);
        const OnlineSoftmax softmax({logit, 1.F, given.width() / kBlock, weighed(term), {}, {}}, start,
                                    tiling);
        const Normalized normalized(softmax.end, 1.F, {Halide::Internal::const_true(), sink}, 1.F, tiling);
        Func all;
        all(d, i) = Halide::mux(d, {normalized.result, Halide::reinterpret<float>(normalized.lse_bits),
                                    softmax.end.peak, softmax.end.total, softmax.end.mix});
        const Halide::Buffer<float> got = all.realize({5, 1});
        return {got(0, 0), got(1, 0), got(2, 0), got(3, 0), got(4, 0)};
    }
};

// Its weights add up to 64, and the peak rises in the second block and not in the third.
Sum three_blocks() { return {{0, 0, 1, 2, 3, 5, 2, 2, 1, 1, 1, 1}, {64, 0, 0, 0, 8, 2, 0, 0, 0, 0, 0, 32}}; }

TEST(OnlineSoftmax, GivesTheWeightedMeanAndTheLogOfTheWeights) {
    const Result result = three_blocks().run();
    EXPECT_FLOAT_EQ(result.mean, 4);
    EXPECT_FLOAT_EQ(result.log_total, 6);
    EXPECT_EQ(result.peak, 5);
}

TEST(OnlineSoftmax, GoesOnFromAnEarlierState) {
    Sum head = three_blocks(), tail = three_blocks();
    head.logits.resize(kBlock);
    for (std::vector<float> *terms : {&tail.logits, &tail.values})
        terms->erase(terms->begin(), terms->begin() + kBlock);
    const Result so_far = head.run();
    tail.start = {so_far.peak, so_far.total, so_far.mix};
    EXPECT_FLOAT_EQ(tail.run().mean, 4);
}

TEST(OnlineSoftmax, SlackLeavesThePeakBehindButNotTheResult) {
    Sum sum = three_blocks();
    sum.slack = 8;
    const Result result = sum.run();
    EXPECT_EQ(result.peak, 2);
    EXPECT_FLOAT_EQ(result.mean, 4);
    EXPECT_FLOAT_EQ(result.log_total, 6);
}

TEST(OnlineSoftmax, ASinkAddsWeightAndNoValue) {
    Sum sum = three_blocks();
    sum.sink = 6.F;
    const Result result = sum.run();
    EXPECT_FLOAT_EQ(result.mean, 2);
    EXPECT_FLOAT_EQ(result.log_total, 7);
}

TEST(OnlineSoftmax, HiddenTermsHaveNoWeightHoweverLowTheOthersAre) {
    EXPECT_EQ((Sum{{kHidden, -1e30F, kHidden, -1e30F}, {9, 1, 9, 3}}.run().mean), 2);
    const Result nothing = Sum{{kHidden, kHidden, kHidden, kHidden}, {1, 2, 3, 4}}.run();
    EXPECT_EQ(nothing.mean, 0);
    EXPECT_EQ(nothing.log_total, -INFINITY);
}

}  // namespace
}  // namespace halation::algorithm
