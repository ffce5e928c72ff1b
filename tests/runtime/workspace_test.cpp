// The workspace, and the questions that can be asked without running a call.
#include "tests/runtime/harness/devices.h"

namespace halation::tests {
namespace {

using R = Recipe;
using namespace support;

// The first is split, and the second has more tiles than the device has CTAs.
std::vector<Recipe> needing_workspace(const Target &target, int64_t keys) {
    const Numbers many(int64_t{target.info().processors} * 40, 3);
    return {paged({keys, 50}).queries({1, 20}).grouped(2, 1),
            paged(many).grouped(1, 1).dims(8).pages_of(4).with(&R::batch_invariant, true)};
}

TEST_P(Gpu, TakesAWorkspaceWithAnyContents) {
    Bytes noise(4096);
    fill_normal(noise.data(), HALATION_F32, 1024, 1);
    for (const Recipe &recipe : needing_workspace(target, sized(800, 9000))) {
        Call call(target, recipe);
        ASSERT_GT(call.context.workspace_bytes, 0U) << recipe.description();
        for (const Bytes &pattern : {Bytes{0}, Bytes{0xff}, Bytes{1, 0, 0, 0, 0, 0, 0, 0}, noise}) {
            call.reset();
            call.fill_workspace(pattern);
            EXPECT_TRUE(no_fault(call.start_and_judge()));
        }
    }
}

// A recycled hash table holds small multiples of a well-known odd number.
TEST_P(Gpu, TakesAWorkspaceThatHoldsHashes) {
    for (const Recipe &recipe : needing_workspace(target, sized(800, 9000))) {
        Call call(target, recipe);
        for (const uint64_t key : {1, 3}) {
            const uint64_t hash = key * 0x9E3779B97F4A7C15;
            const auto *bytes = reinterpret_cast<const unsigned char *>(&hash);
            call.reset();
            call.fill_workspace(Bytes(bytes, bytes + sizeof hash));
            EXPECT_TRUE(no_fault(call.start_and_judge())) << key;
        }
    }
}

TEST_P(Gpu, ReusesOneWorkspaceForDifferentCalls) {
    const int64_t keys = sized(700, 9000);
    std::vector<Recipe> recipes = needing_workspace(target, keys);
    recipes.insert(recipes.end(), {mla({keys / 4}), paged({keys, keys / 2}).dims(128), recipes.front()});
    std::vector<std::unique_ptr<Call>> calls;
    size_t bytes = 0;
    for (const Recipe &recipe : recipes)
        bytes = std::max(bytes,
                         calls.emplace_back(std::make_unique<Call>(target, recipe))->context.workspace_bytes);
    const DeviceMemory shared(target, bytes);
    // Nothing waits between the calls, as between the layers of a model.
    for (const auto &call : calls) {
        call->context.workspace = shared.data();
        call->context.workspace_bytes = bytes;
        ASSERT_EQ(call->start(), HALATION_OK) << halation_last_error();
    }
    for (const auto &call : calls)
        EXPECT_TRUE(no_fault(call->fault())) << call->on_host().recipe.description();
}

TEST_P(Gpu, RefusesAWorkspaceThatIsShortMissingOrUnaligned) {
    Call call(target, paged({5000}).grouped(1, 1));
    const halation_context right = call.context;
    ASSERT_GT(right.workspace_bytes, 0U);
    call.context.workspace_bytes--;
    EXPECT_TRUE(no_fault(call.refusal_fault(call.start(), "workspace")));
    call.context.workspace = nullptr;
    call.context.workspace_bytes = 0;
    EXPECT_TRUE(no_fault(call.refusal_fault(call.start(), "workspace")));
    call.context = right;
    call.context.workspace = static_cast<char *>(right.workspace) + 4;
    EXPECT_TRUE(no_fault(call.refusal_fault(call.start(), "workspace")));
}

TEST_P(Gpu, StaysInsideItsWorkspace) {
    constexpr size_t kMargin = 4096;
    Call call(target, paged({sized(900, 9000), 70}).queries({2, 30}).dims(128));
    const Bytes before(call.context.workspace_bytes + 2 * kMargin, 0x5a);
    const DeviceMemory memory(target, before.size());
    target.device().upload(memory.data(), before.data(), before.size(), nullptr);
    call.context.workspace = memory.data() + kMargin - 16;  // no more aligned than the API asks
    EXPECT_TRUE(no_fault(call.start_and_judge()));
    Bytes after(before.size());
    target.device().download(after.data(), memory.data(), after.size(), nullptr);
    std::fill_n(&after[kMargin - 16], call.context.workspace_bytes, 0x5a);
    EXPECT_TRUE(after == before);
}

halation_attention_args unallocated(int64_t batch, int64_t tokens, int64_t keys) {
    halation_attention_args args;
    halation_attention_args_init(&args);
    args.q = args.out = packed(nullptr, HALATION_BF16, {batch * tokens, 32, 128});
    args.k_cache = args.v_cache = packed(nullptr, HALATION_BF16, {batch * keys / 16, 16, 8, 128});
    args.block_table = packed(nullptr, HALATION_I32, {batch, keys / 16});
    args.kv_lens = packed(nullptr, HALATION_I32, {batch});
    if (tokens > 1) args.q_indptr = packed(nullptr, HALATION_I32, {batch + 1});
    return args;
}

TEST_P(EveryDevice, NeedsAWorkspaceThatGrowsNoFasterThanTheLength) {
    const auto bytes_for = [&](int64_t tokens, int64_t keys) {
        const halation_attention_args args = unallocated(2, tokens, keys);
        const halation_context context = target.context();
        size_t bytes = 0;
        check(halation_attention_workspace(&args, &context, &bytes));
        return bytes;
    };
    EXPECT_LE(bytes_for(1, 160000), 10 * bytes_for(1, 16000));
    EXPECT_LE(bytes_for(160000, 160000), 10 * bytes_for(16000, 16000));
    EXPECT_LT(bytes_for(1 << 20, 1 << 20), size_t{1} << 28);
}

TEST_P(EveryDevice, ExplainsACallWhoseTensorsAreNotYetAllocated) {
    const std::vector<std::string> kernels = target.kernel_names();
    const halation_choice decode = explain(unallocated(8, 1, 1024), target.context());
    EXPECT_EQ(std::count(kernels.begin(), kernels.end(), decode.kernel), 1) << decode.kernel;
    EXPECT_NE(std::string(decode.reason).find("bf16"), std::string::npos) << decode.reason;
    const halation_choice prefill = explain(unallocated(1 << 20, 16, 16), target.context());
    EXPECT_STRNE(prefill.kernel, "");
    EXPECT_STRNE(prefill.kernel, decode.kernel);
}

TEST_P(Gpu, LaunchesOnceForAsManyTokensAsRequests) {
    Numbers tokens(40, 0);
    tokens[3] = 40;  // which the shapes cannot tell from one token each
    const Recipe recipe = paged(Numbers(40, 50)).queries(tokens);
    const auto launches_twice = [&](const Recipe &asked) {
        const Call call(target, asked);
        return std::string(explain(call.args, call.context).kernel).find('+') != std::string::npos;
    };
    EXPECT_FALSE(launches_twice(recipe));
    EXPECT_TRUE(computes(recipe));
    EXPECT_TRUE(launches_twice(recipe.with(&Recipe::batch_invariant, true)));
}

TEST_P(EveryDevice, RunsTheKernelThatItExplains) {
    const Recipe recipe = paged({300, 77});
    Call chosen(target, recipe);
    const halation_choice choice = explain(chosen.args, chosen.context);
    Call forced(target, recipe, choice.kernel);
    ASSERT_EQ(chosen.start(), HALATION_OK);
    ASSERT_EQ(forced.start(), HALATION_OK);
    EXPECT_TRUE(chosen.result_bits(0) == forced.result_bits(0));
}

}  // namespace
}  // namespace halation::tests
