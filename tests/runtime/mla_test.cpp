// MLA's forms, and keys of other calls that are MLA's in all but name.
#include <algorithm>

#include "tests/runtime/harness/devices.h"
#include "tests/runtime/harness/operations.h"

namespace halation::tests {
namespace {

using R = Recipe;
using namespace support;

// A decode that is long enough to split, and a short prefill.
Recipe mixed(const Recipe &base, int64_t keys) {
    return base.with(&R::kv_lens, Numbers{keys, 21})
        .queries({1, 7})
        .grouped(6 * base.kv_heads, base.kv_heads);
}

// True if the call runs on MLA kernels alone.
bool runs_as_mla(const Target &target, const halation_attention_args &args) {
    const std::string names = text("+", explain(args, target.context()).kernel, "+");
    std::vector<bool> kinds;
    for (const internal::Kernel *kernel : target.device().kernels())
        if (names.find(text("+", kernel->name, "+")) != std::string::npos)
            kinds.push_back(kernel->rope_dim > 0);
    return !kinds.empty() && std::count(kinds.begin(), kinds.end(), false) == 0;
}

TEST_P(EveryDevice, TakesEveryLatent) {
    const Recipe base = mixed(mla({}), sized(70, 1500));
    for (int64_t latent = 64; latent <= 512; latent += 64)
        EXPECT_TRUE(computes(base.latent_of(latent).with(&R::joined, latent % 128 == 0)));
}

TEST_P(EveryDevice, TakesALatentWithoutARope) {
    const Recipe base = mixed(mla({}), sized(70, 1500));
    for (const int64_t latent : {64, 128, 512}) {
        EXPECT_TRUE(computes(base.latent_of(latent, 0)));
        EXPECT_TRUE(computes(base.latent_of(latent, 0).quantized(HALATION_F8_E4M3FN, Scales::token)));
    }
    // The value is the whole key already.
    Call call(target, base.latent_of(256, 0));
    call.args.rope_is_value = 1;
    EXPECT_TRUE(no_fault(call.start_and_judge()));
}

TEST_P(EveryDevice, TakesTheRopeAsAValue) {
    const Recipe base = mixed(mla({}), sized(150, 1500));
    for (const Recipe &recipe :
         {base.latent_of(448), base.latent_of(448).with(&R::joined, true).with(&R::sinks, true).f16(),
          base.latent_of(448).quantized(HALATION_F8_E4M3FN, Scales::token), base.latent_of(64).window(9),
          base.latent_of(512).with(&R::spare_tokens, 2),
          base.latent_of(320).with(&R::spacing, Spacing::unaligned)})
        EXPECT_TRUE(computes(recipe.rope_as_value()));
}

TEST_P(EveryDevice, MergesResultsThatHoldTheRope) {
    EXPECT_TRUE(no_fault(MergeCase(HALATION_BF16, {3, 2, 2, 576}).fault(target)));
}

TEST_P(EveryDevice, TakesKeysOf576Channels) {
    const Recipe base = mixed(paged({}).grouped(1, 1), sized(70, 1500)).dims(576, 512);
    for (const Recipe &recipe :
         {base, base.with(&R::keys, Keys::ragged), base.dims(520, 64).f16(),
          base.laid_out(HALATION_KV_BLOCKED), base.quantized(HALATION_F8_E4M3FN, Scales::head)}) {
        Call call(target, recipe);
        EXPECT_TRUE(no_fault(call.start_and_judge()));
        EXPECT_FALSE(runs_as_mla(target, call.args)) << recipe.description();
    }
}

TEST_P(EveryDevice, RunsAViewOfTheKeysAsMla) {
    const Recipe base = mixed(paged({}), sized(70, 1500)).viewing(576, 512);
    for (const Recipe &recipe :
         {base, base.laid_out(HALATION_KV_HND).viewing(320, 256), base.viewing(512, 512).f16(),
          base.with(&R::keys, Keys::ragged), dense(2, 9).viewing(576, 512),
          base.quantized(HALATION_F8_E4M3FN, Scales::token)}) {
        Call call(target, recipe);
        EXPECT_TRUE(no_fault(call.start_and_judge()));
        EXPECT_TRUE(runs_as_mla(target, call.args)) << recipe.description();
    }
}

TEST_P(EveryDevice, RunsOtherViewsOfTheKeysAsTheyAre) {
    const Recipe base = mixed(paged({}), 40);
    for (const Recipe &recipe : {base.viewing(192, 128), base.viewing(64, 64), base.viewing(384, 256)}) {
        Call call(target, recipe);
        EXPECT_TRUE(no_fault(call.start_and_judge()));
        EXPECT_FALSE(runs_as_mla(target, call.args)) << recipe.description();
    }
}

TEST_P(EveryDevice, SizesOneWorkspaceWhetherOrNotVIsAView) {
    const Recipe base = mixed(paged({}).grouped(1, 1), sized(300, 9000));
    const Case view(base.viewing(512, 512)), apart(base.dims(512));
    halation_attention_args early = view.args;
    early.k_cache.data = early.v_cache.data = nullptr;
    const halation_context context = target.context();
    const auto bytes_for = [&](const halation_attention_args &args) {
        size_t bytes = 0;
        check(halation_attention_workspace(&args, &context, &bytes));
        return bytes;
    };
    EXPECT_EQ(bytes_for(early), bytes_for(view.args));
    EXPECT_EQ(bytes_for(early), bytes_for(apart.args));
    EXPECT_FALSE(runs_as_mla(target, early));
}

}  // namespace
}  // namespace halation::tests
