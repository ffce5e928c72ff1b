// Bad input gets a status and a message that names the argument, and changes nothing.
#include <cmath>
#include <functional>

#include "tests/runtime/harness/devices.h"

namespace halation::tests {
namespace {

using R = Recipe;
using Args = halation_attention_args;

struct BadArgument {
    const char *word;
    Recipe recipe;
    std::function<void(Args &)> spoil;
};

std::vector<BadArgument> bad_arguments() {
    const Recipe small = paged({20, 5}), fp8 = small.quantized(HALATION_F8_E4M3FN, Scales::token);
    return {
        {"q", small, [](Args &a) { a.q = {}; }},
        {"q", small, [](Args &a) { a.q.data = nullptr; }},
        {"q", small, [](Args &a) { a.q.data = static_cast<char *>(a.q.data) + 1; }},
        {"q", small, [](Args &a) { a.q.dtype = HALATION_I32; }},
        {"q", small, [](Args &a) { a.q.dtype = 99; }},
        {"q", small, [](Args &a) { a.q.rank = 77; }},
        {"q", small, [](Args &a) { a.q.shape[0] = -1; }},
        {"q", small, [](Args &a) { a.q.shape[0] = int64_t{1} << 40; }},
        {"q", small, [](Args &a) { a.q.strides[2] = 2; }},
        {"q", small, [](Args &a) { a.q.strides[1] = INT64_MAX; }},
        {"head dimension", small, [](Args &a) { a.q.shape[2] = 32; }},
        {"head dimension", small.dims(520), [](Args &) {}},
        {"k_cache", small.dims(584, 512), [](Args &) {}},
        {"k_cache", small.dims(584, 512).laid_out(HALATION_KV_BLOCKED), [](Args &) {}},
        {"v_cache", small.dims(576), [](Args &) {}},
        {"heads", small.grouped(5, 2), [](Args &) {}},
        {"k_cache", small, [](Args &a) { a.k_cache.dtype = HALATION_F16; }},
        {"v_cache", small, [](Args &a) { a.v_cache.shape[1] = 8; }},
        {"v_cache", small, [](Args &a) { a.v_cache = {}; }},
        {"k_cache", small, [](Args &a) { a.kv_layout = HALATION_KV_BLOCKED; }},
        {"k ", small, [](Args &a) { a.k = a.k_cache; }},
        {"k ", dense(2, 4), [](Args &a) { a.k.shape[0] = a.v.shape[0] = 1; }},
        {"k ", ragged({4}), [](Args &a) { a.k.dtype = a.v.dtype = HALATION_F16; }},
        {"block_table", small, [](Args &a) { a.block_table = {}; }},
        {"block_table", small, [](Args &a) { a.block_table.shape[0] = 1; }},
        {"block_table", small, [](Args &a) { a.block_table.dtype = HALATION_F32; }},
        {"kv_lens", small, [](Args &a) { a.kv_lens = {}; }},
        {"kv_indices", small, [](Args &a) { a.kv_indices = a.kv_lens; }},
        {"kv_indptr", small.in_csr(), [](Args &a) { a.kv_indptr.shape[0] = 2; }},
        {"q_indptr", dense(1, 4), [](Args &a) { a.q_indptr = support::packed(a.q.data, HALATION_I32, {2}); }},
        {"q_positions", small.at({1, 2}), [](Args &a) { a.q_positions.shape[0] = 1; }},
        {"k_scale", fp8, [](Args &a) { a.k_scale.shape[1] = 8; }},
        {"v_scale", small, [](Args &a) { a.v_scale = support::packed(a.q.data, HALATION_F32, {1}); }},
        {"sinks", small.with(&R::sinks, true), [](Args &a) { a.sinks.shape[0] = 2; }},
        {"alibi_slopes", small.with(&R::alibi, true), [](Args &a) { a.alibi_slopes.dtype = HALATION_I32; }},
        {"mask", dense(1, 6).with(&R::mask, HALATION_BOOL), [](Args &a) { a.mask.shape[3] = 5; }},
        {"mask", small.with(&R::mask, HALATION_F32), [](Args &a) { a.mask.dtype = HALATION_I32; }},
        {"mask", dense(1, 6).with(&R::mask, HALATION_BOOL), [](Args &a) { a.mask.shape[2] = 2; }},
        {"out", small, [](Args &a) { a.out = {}; }},
        {"out", small, [](Args &a) { a.out.dtype = HALATION_F16; }},
        {"out", small, [](Args &a) { a.out.strides[1] = 0; }},
        {"out", small, [](Args &a) { a.out = a.q; }},
        {"lse", small, [](Args &a) { a.lse.shape[1] = 3; }},
        {"scale", small.with(&R::scale, NAN), [](Args &) {}},
        {"scale", small.with(&R::scale, INFINITY), [](Args &) {}},
        {"has_scale", small, [](Args &a) { a.scale = 2; }},
        {"scale", mla({4}).with(&R::scale, std::nullopt), [](Args &) {}},
        {"q_pe", mla({4}), [](Args &a) { a.q_pe.shape[2] = 32; }},
        {"q_pe", mla({4}), [](Args &a) { a.q_pe = {}; }},
        {"kpe_cache", mla({4}), [](Args &a) { a.kpe_cache = {}; }},
        {"kpe_cache", mla({4}).latent_of(512, 32), [](Args &) {}},
        {"ckv_cache", mla({4}).latent_of(96), [](Args &) {}},
        {"ckv_cache", mla({4}).latent_of(576, 0), [](Args &) {}},
        {"q_nope", mla({4}).latent_of(256, 0), [](Args &a) { a.q_nope.shape[2] = 192; }},
        {"v_scale", mla({4}).latent_of(64, 0).quantized(HALATION_F8_E4M3FN, Scales::tensor),
         [](Args &a) { a.v_scale = a.k_scale; }},
        {"out", mla({4}), [](Args &a) { a.rope_is_value = 1; }},
        {"rope_is_value", small, [](Args &a) { a.rope_is_value = 1; }},
        {"max_q_len", small.with(&R::max_q_len, -1), [](Args &) {}},
        {"key_run", small.listing(4), [](Args &a) { a.key_run = 0; }},
        {"key_lists", small.listing(4), [](Args &a) { a.key_lists.shape[0] = 1; }},
        {"key_lists", small.listing(4), [](Args &a) { a.key_lists.shape[1] = 3; }},
        {"key_lists", small.listing(4), [](Args &a) { a.key_lists.dtype = HALATION_F32; }},
        {"key_lists", small.listing(4, 32), [](Args &a) { a.key_lists.shape[2] = 1 << 28; }},
        {"key_list_lens", small, [](Args &a) { a.key_list_lens = a.kv_lens; }},
        {"key_list_lens", small.listing(4), [](Args &a) { a.key_list_lens = a.key_lists; }},
        {"key_ranges", small.ranged(chunks_of(4)), [](Args &a) { a.key_ranges.shape[1] = 1; }},
        {"causal", small.listing_slots(4), [](Args &a) { a.causal = 1; }},
        {"window_left", small.listing_slots(4).window(9), [](Args &) {}},
        {"mask", small.listing_slots(4).with(&R::mask, HALATION_BOOL), [](Args &) {}},
        {"key_ranges", small.listing_slots(4).ranged(chunks_of(4)), [](Args &) {}},
        {"q_positions", small.listing_slots(4).at({1, 2}), [](Args &) {}},
        {"key_run", small, [](Args &a) { a.key_run = 4; }},
        {"softcap", small.with(&R::softcap, -1), [](Args &) {}},
        {"softcap", small.with(&R::softcap, NAN), [](Args &) {}},
        {"window_left", small.window(-2), [](Args &) {}},
        {"window_right", small.window(3, -5), [](Args &) {}},
        {"layout", small, [](Args &a) { a.layout = 2; }},
        {"kv_layout", small, [](Args &a) { a.kv_layout = -1; }},
        {"lse_base", small, [](Args &a) { a.lse_base = 10; }},
        {"variant", small, [](Args &a) { a.variant = "never_built"; }},
        {"struct_size", small, [](Args &a) { a.struct_size = 0; }},
    };
}

TEST_P(EveryDevice, RefusesBadArgumentsByName) {
    for (const BadArgument &bad : bad_arguments()) {
        Call call(target, bad.recipe);
        bad.spoil(call.args);
        EXPECT_TRUE(no_fault(call.refusal_fault(call.start(), bad.word))) << bad.recipe.description();
    }
}

TEST_P(EveryDevice, RefusesTheTensorsOfAnotherOperation) {
    Call call(target, paged({9}));
    EXPECT_TRUE(
        no_fault(call.refusal_fault(halation_flash_attention(&call.args, &call.context), "flash attention")));
    EXPECT_TRUE(no_fault(call.refusal_fault(halation_mla_decode(&call.args, &call.context), "MLA")));
    EXPECT_TRUE(no_fault(call.refusal_fault(halation_paged_attention(nullptr, &call.context), "args")));
}

TEST_P(EveryDevice, RefusesAKernelThatCannotRunTheCall) {
    Call call(target, paged({9}), "no_such_kernel");
    EXPECT_TRUE(no_fault(call.refusal_fault(call.start(), "no_such_kernel")));
    const std::string for_bf16 = support::explain(call.args, target.context()).kernel;
    Call f16(target, paged({9}).f16(), for_bf16.c_str());
    EXPECT_TRUE(no_fault(f16.refusal_fault(f16.start(), for_bf16)));
}

TEST_P(EveryDevice, NeverFallsBackToAnotherDevice) {
    Call call(target, paged({9}));
    call.context.device_index = 63;
    EXPECT_EQ(call.start(), HALATION_NO_DEVICE);
    call.context.device_type = 77;
    EXPECT_TRUE(no_fault(call.refusal_fault(call.start(), "device_type")));
}

TEST_P(Gpu, RefusesF32) {
    Call call(target, paged({9}).with(&R::type, HALATION_F32));
    EXPECT_TRUE(no_fault(call.refusal_fault(call.start(), "f32")));
}

// Each spoils the second of two requests.
struct BadEntry {
    const char *name;
    Recipe recipe;
    halation_tensor Args::*tensor;
    int64_t index;
    std::vector<int32_t> values;
};

std::vector<BadEntry> bad_entries() {
    const Recipe table = paged({20, 30}).grouped(2, 1), csr = table.in_csr(),
                 prefill = table.queries({1, 20});
    const Recipe fp8 = table.quantized(HALATION_F8_E4M3FN, Scales::token);
    const Recipe large_pages = paged({20, 300}).queries({20, 20}).grouped(2, 1).dims(128).pages_of(256);
    const Recipe flat = ragged({20, 30}).grouped(2, 1),
                 padded = dense(2, 30).grouped(2, 1).with(&R::room, 30);
    return {
        {"block_table", table, &Args::block_table, 4, {-1, 6, INT32_MAX}},
        {"block_table", prefill, &Args::block_table, 3, {INT32_MIN, 1 << 20}},
        {"block_table", fp8, &Args::block_table, 3, {-1, 1 << 20}},
        {"block_table", large_pages, &Args::block_table, 3, {-1, INT32_MAX}},
        {"kv_lens", table, &Args::kv_lens, 1, {-1, 49, INT32_MAX}},
        {"kv_lens", padded, &Args::kv_lens, 1, {INT32_MIN, 31}},
        {"kv_indices", csr, &Args::kv_indices, 3, {-1, INT32_MAX}},
        {"kv_indices", mla({5, 9}).pages_of(1).in_csr(), &Args::kv_indices, 8, {-3, 1 << 28}},
        {"kv_indptr", csr, &Args::kv_indptr, 2, {1, 5, INT32_MAX}},
        {"kv_indptr", flat, &Args::kv_indptr, 2, {-5, 51}},
        {"kv_last_page_len", csr, &Args::kv_last_page_len, 1, {0, 17, INT32_MAX}},
        {"q_indptr", prefill, &Args::q_indptr, 2, {0, 22, INT32_MAX}},
        {"q_positions", prefill.at({19, 10}), &Args::q_positions, 1, {INT32_MIN, INT32_MAX}},
        {"mask", table.with(&R::mask, HALATION_BOOL), &Args::kv_lens, 1, {40}},
        {"q_indptr", prefill.with(&R::mask, HALATION_BOOL).dims(128), &Args::q_indptr, 2, {INT32_MAX}},
        {"q_indptr", prefill.listing(9), &Args::q_indptr, 2, {22, INT32_MAX}},
        {"kv_lens", table.listing(9), &Args::kv_lens, 1, {-1, INT32_MAX}},
        {"block_table", table.listing(90), &Args::block_table, 3, {-1, INT32_MAX}},
        {"key_list_lens",
         table.listing(9).with(&R::list_lens, true),
         &Args::key_list_lens,
         1,
         {-1, 10, INT32_MAX}},
        // The high words of I64 entries.
        {"key_lists", table.listing(9).with(&R::index_type, HALATION_I64), &Args::key_lists, 19, {7}},
        {"key_ranges",
         table.ranged(chunks_of(9)).with(&R::index_type, HALATION_I64),
         &Args::key_ranges,
         7,
         {7}},
    };
}

// A CPU refuses the call. A GPU cannot look, so it must stay inside its tensors and spare the other request.
TEST_P(EveryDevice, SurvivesAndNamesBadLengthsAndTables) {
    for (const BadEntry &bad : bad_entries()) {
        Call call(target, bad.recipe);
        EXPECT_EQ(halation_attention_validate(&call.args, &call.context), HALATION_OK)
            << halation_last_error();
        for (const int32_t value : bad.values) {
            SCOPED_TRACE(support::text(bad.name, " holds ", value, " in ", bad.recipe.description()));
            call.reset();
            const int32_t before = call.poke(call.args.*bad.tensor, bad.index, value);
            EXPECT_TRUE(
                no_fault(refusal_fault(halation_attention_validate(&call.args, &call.context), bad.name)));
            const halation_status status = call.start();
            call.poke(call.args.*bad.tensor, bad.index, before);
            EXPECT_TRUE(no_fault(on_cpu() ? call.refusal_fault(status, bad.name) : call.fault_in_first(1)));
        }
    }
}

}  // namespace
}  // namespace halation::tests
