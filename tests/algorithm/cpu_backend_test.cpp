#include <cmath>
#include <limits>
#include <sstream>

#include "generators/algorithm/logits.h"
#include "generators/cpu/amx.h"
#include "generators/cpu/instructions.h"
#include "generators/cpu/passes.h"
#include "generators/cpu/staging.h"
#include "tests/algorithm/refuses.h"

namespace halation::cpu {
namespace {
using namespace Halide;

using Pass = std::function<Stmt(const Stmt &)>;

// Runs `f` with a pass of ours after Halide's own, and checks that the pass found something to do.
Realization run_with(Func f, const Pass &pass, const std::vector<int> &extents) {
    struct Whole : Internal::IRMutator {
        Pass pass;
        using IRMutator::mutate;
        Stmt mutate(const Stmt &body) override {
            Stmt changed = pass(body);
            EXPECT_FALSE(changed.same_as(body));
            return changed;
        }
    } whole;
    whole.pass = pass;
    f.add_custom_lowering_pass(&whole, nullptr);
    return f.realize(extents);
}

Internal::LoweredFunc lower(Func f, const std::string &target) {
    return f.compile_to_module(f.infer_arguments(), "lowered", Isa::named(target).target).functions().back();
}

size_t occurrences(const Stmt &body, const std::string &word) {
    std::ostringstream text;
    text << body;
    return Internal::split_string(text.str(), word).size() - 1;
}

TEST(Exp2, MeetsItsBoundsAndIsExactAtTheEnds) {
    constexpr int kSamples = 1 << 14;
    for (const auto &[degree, bound] : {std::pair(3, 1.1e-4), std::pair(4, 3.1e-6), std::pair(5, 3e-7)}) {
        std::vector<float> xs{0, -127, kHidden, -INFINITY};
        for (int n = 0; xs.size() < kSamples; n++) xs.push_back(static_cast<float>(n) * -125.F / kSamples);
        Func power;
        power(d) = polynomial_exp2(degree)(Buffer<float>(xs.data(), kSamples)(d));
        const Buffer<float> got = power.vectorize(d, 8).realize({kSamples});
        EXPECT_EQ(std::vector(got.data(), got.data() + 4), std::vector<float>({1, 0, 0, 0}));
        for (int n = 4; n < kSamples; n++) ASSERT_NEAR(got(n) / std::exp2(double{xs[n]}), 1, bound) << xs[n];
    }
}

TEST(Reciprocals, DivideExactlyAroundEveryKindOfMultiple) {
    constexpr int kLargest = std::numeric_limits<int>::max();
    for (const int divisor : {1, 3, 7, 16, 49, 1000, 65537, (1 << 29) - 1, 1 << 30, kLargest}) {
        std::vector<int> xs{0, kLargest};
        for (int64_t times = kLargest / divisor; times > 0; times = times * 9 / 10)
            xs.insert(xs.end(), {static_cast<int>(times * divisor), static_cast<int>(times * divisor - 1)});
        const int count = static_cast<int>(xs.size());
        const Expr x = Buffer<int>(xs.data(), count)(d), by = Param<int>("by", divisor);
        Func both;
        both(d) = Tuple(by_reciprocals(x / by), by_reciprocals(x % by));
        const Realization got = both.vectorize(d, 4).realize({count});
        for (int n = 0; n < count; n++) {
            ASSERT_EQ(Buffer<int>(got[0])(n), xs[n] / divisor) << xs[n] << " / " << divisor;
            ASSERT_EQ(Buffer<int>(got[1])(n), xs[n] % divisor) << xs[n] << " % " << divisor;
        }
    }
}

template <class Element>
void expect_transposed(int side) {
    Buffer<Element> square(side, side);
    square.for_each_element([&](int x, int y) { square(x, y) = static_cast<Element>(x + side * y); });
    Func rows, columns;
    rows(d, j) = square(d, j);
    columns(d, j) = rows(j, d);
    columns.bound(d, 0, side).bound(j, 0, side).vectorize(d).unroll(j);
    rows.compute_root().reorder_storage(j, d).vectorize(d).unroll(j);
    const Buffer<Element> got = run_with(columns, transpose_in_stages, {side, side})[0];
    got.for_each_element([&](int x, int y) { ASSERT_EQ(got(x, y), square(y, x)) << side; });
}

TEST(Passes, TransposeSquaresOfAnyElement) {
    for (const int side : {4, 8, 16}) expect_transposed<float>(side);
    for (const int side : {8, 16}) expect_transposed<uint16_t>(side);
    expect_transposed<uint8_t>(16);
}

TEST(Passes, TreesKeepEachSumInItsLane) {
    constexpr int kTerms = 32;
    Buffer<float> terms(kTerms, 16);
    terms.for_each_element([&](int x, int y) { terms(x, y) = static_cast<float>(x * x + 1000 * y); });
    for (const auto &[lanes, sums] :
         {std::pair(4, 3), std::pair(8, 1), std::pair(8, 8), std::pair(16, 5), std::pair(16, 16)}) {
        const RDom r(0, kTerms);
        Func total;
        total(i) += terms(r, i);
        total.bound(i, 0, sums).update().reorder(r.x, i).atomic().vectorize(r.x).vectorize(i);
        const Buffer<float> got =
            run_with(total, [width = lanes](const Stmt &s) { return reduce_in_trees(s, width); }, {sums});
        for (int n = 0; n < sums; n++) EXPECT_EQ(got(n), 10416 + 32000 * n) << lanes << " lanes";
    }
}

TEST(Passes, PairsAreRoundedToNearestAndKeepTheirOrder) {
    Buffer<float> wide(8, 2);
    // A step of bf16 is 2 here.
    wide.for_each_element(
        [&](int x, int y) { wide(x, y) = 256.F + static_cast<float>(4 * x) + (y == 0 ? 0.9F : 1.1F); });
    Func narrow;
    narrow(j, i) = cast(BFloat(16), wide(i, j));
    write_to_scratch(narrow, {2, 8});
    const Buffer<bfloat16_t> got = run_with(narrow.unroll(j).vectorize(i), use_words_for_pairs, {2, 8});
    got.for_each_element(
        [&](int y, int x) { EXPECT_EQ(static_cast<float>(got(y, x)), 256 + 4 * x + 2 * y); });
}

TEST(Passes, GuardsHoldWhetherAllSomeOrNoLanesPass) {
    Param<int> count("count", 12);
    Func f;
    f(d) = guarded(d < count, d * 3, -1);
    const Buffer<int> got = run_with(f.vectorize(d, 8), branch_on_whole_vectors, {24});
    for (int n = 0; n < 24; n++) EXPECT_EQ(got(n), n < 12 ? n * 3 : -1);
}

TEST(Passes, StridesAre64BitFieldsOfTheFrame) {
    Func to("to");
    to(d) = tensor(Float(32), 2, "from", 0)(d, Param<int>("row"));
    write_to_scratch(to, {8});
    const Internal::LoweredFunc lowered = lower(to, "avx2");
    Bindings bindings;
    unwrap_arguments(lowered.body, lowered.args, bindings);
    std::map<std::string, Type> fields;
    for (const auto &[name, binding] : bindings) fields[binding.field] = binding.type;
    const std::map<std::string, Type> expected{
        {"from.data", Handle()}, {"from.stride[1]", Int(64)}, {"row", Int(32)}, {"to.data", Handle()}};
    EXPECT_EQ(fields, expected);
}

TEST(Passes, RefuseWhatWouldNeedHalidesRuntime) {
    Func kept("kept"), sum, threaded;
    kept(d) = d;
    sum(d) = kept(d) + kept(d + 1);
    kept.compute_root();
    EXPECT_TRUE(refuses([&] { keep_on_stack(lower(sum, "avx2").body); }, {"kept", "no fixed size"}));
    threaded(d) = d;
    EXPECT_TRUE(refuses([&] { keep_on_stack(lower(threaded.parallel(d), "avx2").body); }, {"parallel"}));
}

TEST(Guards, WhatIsUsedTwiceInsideOneIsComputedOnlyThere) {
    Param<int> wanted("wanted");
    Func f;
    const Expr root = sqrt(cast<float>(d));
    f(d) = guarded(wanted != 0, root * root + root, -1.F);
    f.vectorize(d, 8, TailStrategy::RoundUp);
    const auto root_follows_the_test = [](const Stmt &body) {
        std::ostringstream text;
        text << body;
        return text.str().find("sqrt") > text.str().find("if_then_else");
    };
    const Stmt stock = lower(f, "avx2").body;
    EXPECT_FALSE(root_follows_the_test(stock));
    EXPECT_TRUE(root_follows_the_test(sink_into_guards(stock)));
    for (const auto &[on, expected] : {std::pair{0, -1.F}, {1, 6.F}}) {
        wanted.set(on);
        f.clear_custom_lowering_passes();
        EXPECT_EQ(Buffer<float>(run_with(f, sink_into_guards, {8})[0])(4), expected);
    }
}

TEST(Unswitching, GivesEachSpecializationALoopOfItsOwn) {
    Param<int> doubles("doubles");
    const Var row(kUnswitchedLoop);
    Func inner, f;
    inner(d, row) = select(doubles != 0, 2 * row, row) + d;
    f(d, row) = inner(d, row) + 1;
    inner.compute_at(f, row).specialize(doubles != 0);
    const Stmt stock = lower(f, "avx2").body;
    EXPECT_EQ(occurrences(unswitch_loops(stock), "for (" + f.name() + ".s0." + kUnswitchedLoop), 2);
    for (const int on : {0, 1}) {
        doubles.set(on);
        f.clear_custom_lowering_passes();
        EXPECT_EQ(Buffer<int>(run_with(f, unswitch_loops, {2, 4})[0])(1, 3), on == 0 ? 5 : 8);
    }
}

TEST(StandIns, AreRenamedOrRefused) {
    const Isa amx = Isa::named("amx");
    EXPECT_EQ(with_real_instructions(
                  "\tvpdpwssds\t8(%rax,%rcx), %zmm1, %zmm2\n\tvpdpbusds\t%zmm1, %zmm3, %zmm3\n", amx),
              "\tvreduceps\t$9, %zmm1, %zmm2\n\tvscalefps\t%zmm1, %zmm3, %zmm3\n");
    EXPECT_TRUE(
        refuses([] { with_real_instructions("\tsdot\tv0.2s, v1.8b, v2.8b\n", Isa::named("neon_bf16")); },
                {"sdot", "no renaming"}));
}

Stmt matmul(const Expr &right_operand, const RDom &k, const std::string &target) {
    Func product("product"), result;
    product(i, j) = 0.F;
    product(i, j) += f32(scratch(BFloat(16), "left", {64})(k, j)) * f32(right_operand);
    result(i, j) = product(i, j);
    write_to_scratch(result, {32, 32});
    tile_matmul(product.compute_root(), i, 32, j, k);
    return use_amx_tiles(lower(result, target).body, Isa::named(target));
}

TEST(Amx, LoadsOneTileForEachProduct) {
    const RDom k(0, 64);
    const Stmt body = matmul(scratch(BFloat(16), "right", {2, 32})(k % 2, i, k / 2), k, "amx");
    for (const char *instruction : {"tile_zero(", "tile_load(", "tile_matmul(", "tile_store("})
        EXPECT_EQ(occurrences(body, instruction), 4) << instruction;
}

TEST(Amx, RefusesWhatItWouldGetWrong) {
    const RDom k(0, 64);
    EXPECT_TRUE(refuses([&] { matmul(scratch(BFloat(16), "right", {32})(i, k), k, "amx"); },
                        {"product", "right", "pairs"}));
    EXPECT_TRUE(refuses(
        [&] {
            matmul(scratch(Float(16), "right", {2, 32})(k % 2, i, k / 2), k, "amx");
        },
        {"product", "bf16"}));
    EXPECT_TRUE(refuses(
        [&] {
            matmul(scratch(BFloat(16), "right", {2, 32})(k % 2, i, k / 2), k, "avx512");
        },
        {"product", "amx target"}));
}

}  // namespace
}  // namespace halation::cpu
