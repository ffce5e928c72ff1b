// The solver's answers against the conditions themselves, key by key.
#include "generators/algorithm/key_bounds.h"

#include <gtest/gtest.h>

#include <limits>
#include <random>

namespace halation::algorithm {
namespace {
using namespace Halide;

constexpr int kKeys = 48;

class KeyBoundsOf : public testing::Test {
protected:
    enum class Answer : uint8_t { exact, narrowed, none };

    // x and w stand for a row's position and for an element of a tensor. Every pair of these is tried.
    std::vector<int> values{-50, -7, -1, 0, 1, 2, 7, 16, 23, 47, 48, 100};
    Var key{"key"}, one{"one"}, other{"other"};
    ImageParam given{Int(32), 1, "given"};
    Expr x = given(one), w = given(other);

    KeyBounds checked_bounds(const Expr &condition) {
        const int count = static_cast<int>(values.size());
        given.set(Buffer<int>(values.data(), count));
        KeyBounds bounds = solve_for_key(condition, key);
        Expr solved = bounds.rest.defined() ? bounds.rest : Internal::const_true();
        if (bounds.first.defined()) solved = solved && bounds.first <= key;
        if (bounds.last.defined()) solved = solved && key <= bounds.last;

        // Apart, so that the compiler cannot assume the two to be alike.
        const auto table = [&](const Expr &holds) -> Buffer<uint8_t> {
            Func f;
            f(key, one, other) = cast<uint8_t>(holds);
            return f.realize({kKeys, count, count});
        };
        const Buffer<uint8_t> wanted = table(condition), got = table(solved);
        EXPECT_TRUE(std::equal(wanted.begin(), wanted.end(), got.begin())) << condition;
        return bounds;
    }

    void expect(Answer answer, const std::vector<Expr> &conditions) {
        for (const Expr &condition : conditions) {
            const KeyBounds bounds = checked_bounds(condition);
            EXPECT_EQ(bounds.rest.defined(), answer != Answer::exact) << condition;
            EXPECT_EQ(bounds.first.defined() || bounds.last.defined(), answer != Answer::none) << condition;
        }
    }
};

TEST_F(KeyBoundsOf, AComparisonHoweverItIsSpelled) {
    expect(Answer::exact, {key >= x, key > x - 1, !(key < x), x - key <= w, key + 1 > x, key < x, key == x,
                           !(key != x), 3 * key >= x, key * w<x, cast<int64_t>(key)> cast<int64_t>(x) - 1});
}

TEST_F(KeyBoundsOf, Chunks) {
    expect(Answer::exact, {key / 8 == x / 8, key >> 3 == x >> 3, key - key % 8 == x - x % 8, key / w == x / w,
                           (key + 3) / 5 >= x / 5 - 1, (x - key) / w < 2, key / -4 <= x});
}

TEST_F(KeyBoundsOf, Distances) {
    expect(Answer::exact, {abs(x - key) < 9, abs(key - x) <= w, absd(key, x) < 9, max(key - x, x - key) < w,
                           min(key, w) >= x, clamp(key, 4, 20) < x});
}

TEST_F(KeyBoundsOf, ConditionsThatAreJoined) {
    expect(Answer::exact, {key >= x && key < w, key <= x || key<w, !(key < x || key > w), w> 2 || key > x,
                           w > 2 && key > x, select(w > 2, key > x, key < x), x > w});
}

TEST_F(KeyBoundsOf, AConditionWithGapsCoverIt) {
    expect(Answer::narrowed,
           {key >= x && key % 2 == 0, key == x || key == w, (key < 4 || key > w) && key <= x});
}

TEST_F(KeyBoundsOf, WhatItCannotSolveAreOpen) {
    expect(Answer::none,
           {key != x, key < 4 || key > x, abs(key - x) > 5, key % 8 < w, key * key < x,
            cast<uint8_t>(key * 9) < 100, cast<float>(key) < x, x / key == w, given(key % 4) == w});
}

TEST_F(KeyBoundsOf, TensorsAtTheirLimitsDoNotOverflow) {
    constexpr int kLeast = std::numeric_limits<int>::min(), kMost = std::numeric_limits<int>::max();
    values = {kLeast, kLeast + 1, -1, 0, 5, 1 << 30, kMost - 1, kMost};
    const Expr huge = cast<int64_t>(x) << 32 | cast<int64_t>(cast<uint32_t>(w));
    expect(Answer::exact,
           {key > x, key<x, key == x, key / w == x, key / w <= x, key / 1024> x, key > huge, key < huge});
}

TEST_F(KeyBoundsOf, RandomConditionsKeepTheirMeaning) {
    std::mt19937 dice(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat
    const auto pick = [&](const std::vector<Expr> &choices) { return choices[dice() % choices.size()]; };
    const auto operand = [&] { return pick({x, w, x - w, static_cast<int>(dice() % 21) - 6}); };
    const auto comparison = [&] {
        Expr e = key;
        for (auto steps = dice() % 3; steps > 0; steps--) {
            const Expr c = operand();
            e = pick({e + c, c - e, e * c, e / (c | 1), e / w, min(e, c), max(e, c), cast<int>(abs(e - c))});
        }
        const Expr c = operand();
        return pick({e<c, e <= c, e> c, e >= c, e == c, e != c, x < c});
    };
    int narrowed = 0;
    for (int n = 0; n < 60; n++) {
        Expr condition = comparison();
        for (auto joins = dice() % 3; joins > 0; joins--) {
            const Expr next = comparison();
            condition = pick(
                {condition && next, condition || next, !(condition && next), select(w > 1, condition, next)});
        }
        const KeyBounds bounds = checked_bounds(condition);
        narrowed += static_cast<int>(bounds.first.defined() || bounds.last.defined());
    }
    EXPECT_GT(narrowed, 20);
}

}  // namespace
}  // namespace halation::algorithm
