// Kernels from halation_add_kernels against the reference: a variant on each family, and the tutorial's
// GPU schedule. This program's simulated cards hold these kernels and no others.
#include <gtest/gtest.h>

#include <array>

#include "tests/runtime/harness/call.h"

namespace halation::tests {
namespace {

using support::Target;

Recipe with_biases(const Recipe &recipe) {
    return recipe.with(&Recipe::mask, HALATION_F32).with(&Recipe::alibi, true);
}

// Runs the case with its mask and slopes handed to the variant in place of the built-in options.
struct Imitated {
    Call call;
    std::array<halation_tensor, 2> tensors;
    support::DeviceMemory workspace;

    Imitated(const Target &target, const Recipe &recipe)
        : call(target, with_biases(recipe)), tensors{call.args.mask, call.args.alibi_slopes} {
        call.args.mask = call.args.alibi_slopes = {};
        call.args.variant = "imitation";
        call.args.variant_tensors = tensors.data();
        call.args.variant_tensor_count = tensors.size();
        workspace = support::attach_workspace(target, call.args, call.context);
    }
};

class Variants : public testing::TestWithParam<std::string> {};

TEST_P(Variants, AgreeWithTheOptionsThatTheyImitate) {
    for (const Recipe &recipe :
         {paged({70, 0, 300}), paged({150, 40}).queries({90, 2}).window(60), ragged({50, 33}).non_causal()})
        EXPECT_EQ(Imitated(Target::open(GetParam()), recipe.dims(128)).call.start_and_judge(), "");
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

INSTANTIATE_TEST_SUITE_P(, Variants, testing::Values(HALATION_VARIANT_DEVICES));

TEST(CpuVariants, ApplyToMlaAndFp8) {
    for (const Recipe &recipe :
         {mla({90, 5}), paged({100}).queries({40}).quantized(HALATION_F8_E4M3FN, Scales::token)})
        EXPECT_EQ(Imitated(Target::open("cpu"), recipe).call.start_and_judge(), "");
}

#ifdef HALATION_HAS_TUTORIAL_KERNEL
TEST(Tutorial, TheGpuScheduleComputesAttention) {
    EXPECT_EQ(Call(Target::open("sim:sm_80"), ragged({130, 45}).dims(128)).start_and_judge(), "");
}
#endif

}  // namespace
}  // namespace halation::tests
