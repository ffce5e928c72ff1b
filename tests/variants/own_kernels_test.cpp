// Kernels from halation_add_kernels against the reference: a variant on each family, and the tutorial's
// GPU schedule. This program's simulated cards hold these kernels and no others.
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "tests/reference/elements.h"
#include "tests/reference/numbers.h"
#include "tests/runtime/harness/call.h"

namespace halation::tests {
namespace {

using support::Target;

Case with_biases(const Recipe &recipe) {
    constexpr int64_t kLookBack = 150;  // as in imitation.cpp
    Case made(recipe.with(&Recipe::mask, HALATION_F32).with(&Recipe::alibi, true));
    for (int64_t request = 0; request < recipe.batch(); request++)
        for (int64_t token = 0; token < recipe.q_lens[request]; token++) {
            const int64_t position = recipe.kv_lens[request] - recipe.q_lens[request] + token;
            for (int64_t head = 0; head < recipe.heads; head++)
                for (int64_t key = 0; key < position - kLookBack; key++)
                    reference::store(reference::address(made.args.mask, {request, head, token, key}),
                                     HALATION_F32, -1e30);
        }
    return made;
}

// Runs the case with its mask and slopes handed to the variant in place of the built-in options.
struct Imitated {
    Call call;
    std::array<halation_tensor, 2> tensors;
    support::DeviceMemory workspace;

    Imitated(const Target &target, const Recipe &recipe) : Imitated(target, with_biases(recipe)) {}
    Imitated(const Target &target, Case made)
        : call(target, std::move(made)), tensors{call.args.mask, call.args.alibi_slopes} {
        call.args.mask = call.args.alibi_slopes = {};
        call.args.variant = "imitation";
        call.args.variant_tensors = tensors.data();
        call.args.variant_tensor_count = tensors.size();
        workspace = support::attach_workspace(target, call.args, call.context);
    }
};

class Variants : public testing::TestWithParam<std::string> {};

TEST_P(Variants, AgreeWithTheOptionsThatTheyImitate) {
    for (const Recipe &recipe : {paged({70, 0, 300}), paged({150, 40}).queries({90, 2}).window(60),
                                 ragged({50, 33}).non_causal(), ragged({700, 450}).queries({170, 3})})
        EXPECT_EQ(Imitated(Target::open(GetParam()), recipe.dims(128)).call.start_and_judge(), "");
}

TEST_P(Variants, KeepANan) {
    Case made = with_biases(paged({70, 60}).queries({1, 40}).dims(128));
    made.poison_query(0, 0, 1).poison_query(1, 30, 1);
    EXPECT_EQ(Imitated(Target::open(GetParam()), std::move(made)).call.start_and_judge(), "");
}

TEST_P(Variants, AreRefusedWithOtherTensorsOrAnotherName) {
    Imitated imitated(Target::open(GetParam()), paged({20}).dims(128));
    Call &call = imitated.call;
    call.args.variant_tensor_count = 1;
    EXPECT_EQ(call.refusal_fault(call.start(), "variant_tensors"), "");
    call.args.variant_tensor_count = 2;
    call.args.variant = "imitaton";
    EXPECT_EQ(call.refusal_fault(call.start(), "imitaton"), "");
}

// Runs the case with a variant in place of its mask.
std::string fault_with(const char *variant, const Target &target, Case made, const Buffers &buffers,
                       std::vector<halation_tensor> tensors) {
    const Mirror mirror(target, buffers);
    for (halation_tensor &tensor : tensors) tensor = mirror.place(tensor);
    Call call(target, std::move(made));
    call.args.mask = {};
    call.args.variant = variant;
    call.args.variant_tensors = tensors.data();
    call.args.variant_tensor_count = static_cast<int32_t>(tensors.size());
    const support::DeviceMemory workspace = support::attach_workspace(target, call.args, call.context);
    return call.start_and_judge();
}

// `lengths` has each head's length of a chunk.
std::string chunks_fault(const std::string &device, Case made, const Numbers &lengths) {
    const Recipe &recipe = made.recipe;
    for (int64_t request = 0; request < recipe.batch(); request++)
        for (int64_t head = 0; head < recipe.heads; head++)
            for (int64_t token = 0; token < recipe.q_lens[request]; token++)
                for (int64_t key = 0; key < recipe.kv_lens[request]; key++)
                    reference::store(
                        reference::address(made.args.mask, {request, head, token, key}), HALATION_F32,
                        key / lengths[head] == (recipe.positions[request] + token) / lengths[head]
                            ? 0
                            : -INFINITY);
    Buffers buffers;
    const halation_tensor per_head = buffers.indices(lengths);
    return fault_with("chunks", Target::open(device), std::move(made), buffers, {per_head});
}

Recipe placed_at(int64_t first, const Recipe &recipe) {
    return recipe.at(Numbers(recipe.batch(), first)).dims(128).non_causal().with(&Recipe::mask, HALATION_F32);
}

// The last request ends before the chunks of most heads begin.
TEST_P(Variants, MayBoundTheKeysOnBothSides) {
    for (const int64_t tokens : {1, 100}) {
        const Recipe three = placed_at(300, paged({900, 410, 200}).queries({tokens, tokens, 1}));
        EXPECT_EQ(chunks_fault(GetParam(), three, {1, 64, 37, 350}), "") << tokens;
        EXPECT_EQ(chunks_fault(GetParam(), three, {100, 100, 128, 128}), "") << tokens;
    }
}

// A value that is NaN spoils any block that is visited, even with a weight of 0.
TEST_P(Variants, SkipTheBlocksOutsideTheirBounds) {
    for (const int64_t tokens : {1, 70}) {
        Case made(placed_at(600, paged({1400}).queries({tokens})));
        made.poison(reference::Side::value, 0, 3, 0).poison(reference::Side::value, 0, 1399, 0);
        made.holds_nan = false;
        EXPECT_EQ(chunks_fault(GetParam(), std::move(made), {50, 50, 100, 100}), "") << tokens;
    }
}

TEST_P(Variants, SkipTheBlocksInTheirGaps) {
    constexpr int64_t kKeys = 1400, kSinks = 5, kWindow = 100;
    const Pattern shown = [](int64_t, int64_t position, int64_t key) {
        return key < kSinks || position - key < kWindow;
    };
    Buffers buffers;
    const halation_tensor sizes = buffers.indices({kSinks, kWindow});
    for (const int64_t tokens : {1, 70}) {
        Case made(paged({kKeys})
                      .queries({tokens})
                      .dims(128)
                      .masked(HALATION_BOOL, shown)
                      .with(&Recipe::batch_invariant, true));
        made.poison(reference::Side::value, 0, 600, 0).holds_nan = false;
        EXPECT_EQ(fault_with("streaming", Target::open(GetParam()), std::move(made), buffers, {sizes}), "")
            << tokens;
    }
}

// What arithmetic.cpp adds to a logit.
double bucket_bias(int64_t width, int64_t distance, int64_t key) {
    const int64_t bucket = distance / width;
    const auto angle = static_cast<float>(key);
    return std::tanh(bucket % 5 - 2) + std::pow(1.5, bucket % 3) +
           (width < 5 ? std::sin(angle) : std::cos(angle / 5));
}

TEST_P(Variants, MayUseAnyOfHalidesArithmetic) {
    constexpr int64_t kTokens = 70, kKeys = 200;
    const std::vector<double> widths{3, 7, 41, 4};
    Buffers tensors;
    const halation_tensor bits = tensors.make(HALATION_BOOL, {kTokens, kKeys / 8});
    const halation_tensor per_head = tensors.floats(widths, HALATION_BF16);
    Case made(paged({kKeys}).queries({kTokens}).dims(128).with(&Recipe::mask, HALATION_F32));
    for (int64_t token = 0; token < kTokens; token++)
        for (int64_t key = 0; key < kKeys; key++) {
            const auto byte = static_cast<uint8_t>(mix({token, key / 8}));
            *reference::address(bits, {token, key / 8}) = byte;
            const int64_t distance = std::max<int64_t>(kKeys - kTokens + token - key, 0);
            for (int64_t head = 0; head < 4; head++)
                reference::store(reference::address(made.args.mask, {0, head, token, key}), HALATION_F32,
                                 (byte >> key % 8 & 1) != 0
                                     ? bucket_bias(static_cast<int64_t>(widths[head]), distance, key)
                                     : -INFINITY);
        }

    EXPECT_EQ(fault_with("arithmetic", Target::open(GetParam()), std::move(made), tensors, {bits, per_head}),
              "");
}

INSTANTIATE_TEST_SUITE_P(, Variants, testing::Values(HALATION_VARIANT_DEVICES));

TEST(CpuVariants, ApplyToMlaFp8AndLists) {
    for (const Recipe &recipe : {mla({90, 5}), paged({300}).queries({9}).listing(70).ranged(chunks_of(250)),
                                 paged({100}).queries({40}).quantized(HALATION_F8_E4M3FN, Scales::token)})
        EXPECT_EQ(Imitated(Target::open("cpu"), recipe).call.start_and_judge(), "");
}

#ifdef HALATION_HAS_TUTORIAL_KERNEL
TEST(Tutorial, TheGpuScheduleComputesAttention) {
    EXPECT_EQ(Call(Target::open("sim:sm_80"), ragged({130, 45}).dims(128)).start_and_judge(), "");
}
#endif

}  // namespace
}  // namespace halation::tests
