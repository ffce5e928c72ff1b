// Selecting keys.
#include <numeric>

#include "tests/runtime/harness/devices.h"
#include "tests/runtime/harness/operations.h"

namespace halation::tests {
namespace {

using R = Recipe;
using Args = halation_select_args;

Recipe indexer(const Recipe &keys, int64_t heads = 8) { return keys.grouped(heads, 1).dims(128); }
Recipe in_fp8(const Recipe &recipe, Scales scales) {
    return recipe.with(&R::type, HALATION_F8_E4M3FN).with(&R::scales, scales);
}

TEST_P(EveryDevice, SelectsTheHighestKeys) {
    const Recipe batch = indexer(paged({1500, 40, 0, 129}).queries({1, 3, 1, 2}));
    const Recipe flat = indexer(ragged({300, 70})).queries({3, 2});
    for (const Recipe &recipe : {batch, batch.f16().grouped(64, 1).in_csr().pages_of(1),
                                 in_fp8(batch, Scales::token).laid_out(HALATION_KV_HND),
                                 batch.dims(40).grouped(3, 1).with(&R::spacing, Spacing::unaligned),
                                 batch.laid_out(HALATION_KV_BLOCKED),
                                 batch.window(300).ranged(chunks_of(700)).with(&R::spare_tokens, 2),
                                 batch.non_causal().at({-5, 0, 0, 9}), flat, in_fp8(flat, Scales::token),
                                 in_fp8(flat, Scales::tensor), in_fp8(flat, Scales::none)})
        for (const int32_t top_k : {1, 128}) EXPECT_TRUE(no_fault(SelectCase(recipe, top_k).fault(target)));
}

TEST_P(EveryDevice, SelectsForManyTokensAndFromManyKeys) {
    EXPECT_TRUE(
        no_fault(SelectCase(indexer(paged({200, 90}).queries({131, 9}), 2).dims(32), 64).fault(target)));
    EXPECT_TRUE(no_fault(SelectCase(indexer(paged({sized(6000, 70000)}), 2), 4096).fault(target)));
}

// A key's score is its one number, times 128.
TEST_P(EveryDevice, SelectsTheFirstOfEqualKeys) {
    const Content numbers = [](int64_t, int64_t key) { return key % 100 == 7 ? 2 : key < 50 ? -1 : 1; };
    SelectCase tied(indexer(paged({400}), 1).holding(constant(1), numbers, {}), 7);
    *static_cast<float *>(tied.weights.data) = 1;
    for (const int32_t threads : {1, 3}) {
        ASSERT_TRUE(no_fault(tied.fault(target, nullptr, threads)));
        EXPECT_EQ(tied.lists[0], (std::vector{7, 50, 51, 52, 107, 207, 307}));
    }
}

TEST_P(EveryDevice, NeedsNoMoreScratchForMoreTokens) {
    const auto bytes_for = [&](int64_t tokens) {
        const SelectCase made(indexer(paged({5000}), 1).dims(16).queries({tokens}), 8);
        const Args args = made.placed(Mirror(target, made.made.buffers));
        const halation_context context = target.context();
        size_t bytes = 0;
        EXPECT_EQ(halation_select_workspace(&args, &context, &bytes), HALATION_OK);
        return bytes;
    };
    EXPECT_EQ(bytes_for(200), bytes_for(2000));
}

TEST_P(EveryDevice, RefusesABadSelectionByName) {
    const std::vector<std::pair<const char *, std::function<void(Args &)>>> spoilers{
        {"top_k", [](Args &a) { a.top_k = 0; }},
        {"top_k", [](Args &a) { a.top_k = 4097; }},
        {"key_lists", [](Args &a) { a.top_k = 5; }},
        {"key_lists", [](Args &a) { a.key_lists.dtype = HALATION_F32; }},
        {"index_weights", [](Args &a) { a.index_weights = {}; }},
        {"index_weights", [](Args &a) { a.index_weights.shape[1] = 2; }},
        {"number of heads", [](Args &a) { a.q.shape[1] = 65; }},
        {"head dimension", [](Args &a) { a.q.shape[2] = 64; }},
        {"k_cache", [](Args &a) { a.k_cache.shape[2] = 2; }},
        {"k_cache", [](Args &a) { a.k_cache.dtype = HALATION_F8_E4M3FN; }},
        {"k_cache", [](Args &a) { a.k = a.q; }},
        {"k_scale", [](Args &a) { a.k_scale = support::packed(a.q.data, HALATION_F32, {1}); }},
        {"page table", [](Args &a) { a.block_table = {}; }},
        {"key_ranges", [](Args &a) { a.key_ranges = a.kv_lens; }},
        {"reserved", [](Args &a) { a.reserved = 1; }}};
    const SelectCase made(indexer(paged({40, 9})), 4);
    Mirror mirror(target, made.made.buffers);
    halation_context context = target.context();
    if (!on_cpu()) {
        const Args args = made.placed(mirror);
        EXPECT_TRUE(
            no_fault(refusal_fault(halation_select_keys(&args, &context), "halation_select_workspace")));
    }
    const support::DeviceMemory workspace = support::attach_workspace(target, made.placed(mirror), context);
    for (const auto &[word, spoil] : spoilers) {
        Args args = made.placed(mirror);
        spoil(args);
        EXPECT_TRUE(no_fault(refusal_fault(halation_select_keys(&args, &context), word)));
    }
    mirror.download(nullptr);
    EXPECT_EQ(mirror.difference(), "");
}

// A GPU cannot look, so it must stay inside its tensors.
TEST_P(EveryDevice, SurvivesAndNamesBadLengthsInASelection) {
    const SelectCase made(indexer(paged({40, 90}).queries({2, 3})), 4);
    const std::vector<std::pair<const char *, halation_tensor Args::*>> tensors{
        {"kv_lens", &Args::kv_lens}, {"q_indptr", &Args::q_indptr}, {"block_table", &Args::block_table}};
    for (const auto &[name, tensor] : tensors)
        for (const int32_t value : {INT32_MIN, INT32_MAX}) {
            Mirror mirror(target, made.made.buffers);
            const Args args = made.placed(mirror);
            target.device().upload(static_cast<int32_t *>((args.*tensor).data) + 1, &value, sizeof value,
                                   nullptr);
            halation_context context = target.context();
            const support::DeviceMemory workspace = support::attach_workspace(target, args, context);
            EXPECT_TRUE(no_fault(refusal_fault(halation_select_validate(&args, &context), name)));
            EXPECT_EQ(halation_select_keys(&args, &context),
                      on_cpu() ? HALATION_INVALID_ARGUMENT : HALATION_OK);
            mirror.download(nullptr);
        }
}

}  // namespace
}  // namespace halation::tests
