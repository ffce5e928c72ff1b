// Arguments in the forms that inference engines hold them in.
#include "tests/reference/numbers.h"
#include "tests/runtime/harness/devices.h"
#include "tests/runtime/harness/operations.h"

namespace halation::tests {
namespace {

using R = Recipe;

TEST_P(EveryDevice, GivesSpareRowsTheEmptyResult) {
    const Recipe decode = paged({sized(300, 5000), 6}).with(&R::spare_tokens, 5);
    EXPECT_TRUE(gives(paged({4, 6}).queries({2, 1}).averaging().with(&R::spare_tokens, 4), {2, 2.5, 3.5}));
    for (const Recipe &recipe :
         {decode, decode.with(&R::sinks, true), decode.queries({70, 1}), decode.with(&R::has_lse, false),
          decode.with(&R::spacing, Spacing::unaligned).dims(33),
          decode.with(&R::spacing, Spacing::transposed), decode.with(&R::spare_tokens, sized(100, 3000)),
          decode.queries({0, 0}), ragged({90}).with(&R::spare_tokens, 1), mla({40}).with(&R::spare_tokens, 2),
          paged({}).with(&R::spare_tokens, 3), paged({}).with(&R::spare_tokens, 50)})
        EXPECT_TRUE(computes(recipe));
}

TEST_P(EveryDevice, SpareRowsChangeNoBitsOfAnInvariantRequest) {
    const Recipe alone = paged({300}).queries({2}).with(&R::batch_invariant, true);
    Call exact(target, alone), padded(target, alone.with(&R::spare_tokens, 62));
    ASSERT_TRUE(no_fault(exact.start_and_judge() + padded.start_and_judge()));
    EXPECT_TRUE(exact.result_bits(0) == padded.result_bits(0));
}

TEST_P(EveryDevice, TakesMasksOfAnyTypeRowsAndStrides) {
    for (const Recipe &base : {dense(2, 45).non_causal(), paged({70, 9}).queries({3, 1}).f16()})
        for (const int32_t type : {HALATION_BOOL, HALATION_F32, HALATION_F16, HALATION_BF16}) {
            const Recipe masked = base.with(&R::mask, type);
            EXPECT_TRUE(computes(masked.with(&R::mask_per_token, false)));
            EXPECT_TRUE(computes(masked.with(&R::mask_by_columns, true)));
        }
    Case one_column(dense(1, 20).with(&R::mask, HALATION_F32));
    one_column.args.mask.strides[3] = 0;
    EXPECT_TRUE(computes(std::move(one_column)));
}

TEST_P(EveryDevice, TakesSinksAndSlopesOfAnyFloatType) {
    const Recipe biased = paged({70, 60}).queries({1, 40}).with(&R::sinks, true).with(&R::alibi, true);
    for (const int32_t type : {HALATION_BF16, HALATION_F16})
        for (const Recipe &recipe : {biased, biased.f16()})
            EXPECT_TRUE(computes(recipe.with(&R::per_head_type, type)));
}

TEST_P(EveryDevice, TakesI64Indices) {
    const Recipe table = paged({sized(300, 5000), 0, 90}).queries({1, 2, 40}).at({250, 0, 30});
    for (const Recipe &recipe : {table, table.with(&R::spacing, Spacing::padded), table.in_csr(),
                                 table.pages_of(1).in_csr(), ragged({50, 7}), mla({80, 3})})
        EXPECT_TRUE(computes(recipe.with(&R::index_type, HALATION_I64)));
}

TEST_P(EveryDevice, NamesAnI64IndexWhoseLowHalfAloneWouldDo) {
    using Args = halation_attention_args;
    for (const auto &[name, tensor] : {std::pair{"block_table", &Args::block_table},
                                       {"kv_lens", &Args::kv_lens},
                                       {"q_indptr", &Args::q_indptr}}) {
        Call call(target, paged({20, 9}).queries({2, 1}).with(&R::index_type, HALATION_I64));
        call.poke(call.args.*tensor, 3, 1);  // the high half of entry 1
        EXPECT_TRUE(no_fault(refusal_fault(halation_attention_validate(&call.args, &call.context), name)));
    }
}

TEST_P(EveryDevice, TakesLengthsBesideAnIndptr) {
    for (const Recipe &recipe : {paged({40, 0, 16}).in_csr(), mla({33, 5}).in_csr(), ragged({50, 7})}) {
        Call call(target, recipe.with(&R::lens_by_indptr, true));
        EXPECT_TRUE(no_fault(call.start_and_judge()));
        call.poke(call.args.kv_lens, 0, 54);
        EXPECT_TRUE(no_fault(
            refusal_fault(halation_attention_validate(&call.args, &call.context), "kv_lens[0] is 54")));
    }
    Call both(target, paged({40}).in_csr());
    both.args.kv_lens = both.args.kv_last_page_len;
    EXPECT_TRUE(no_fault(both.refusal_fault(both.start(), "kv_last_page_len")));
}

// [Hkv] becomes [B, Hkv].
halation_tensor repeated(const halation_tensor &scales, int64_t batch) {
    return {scales.data, scales.dtype, 2, {batch, scales.shape[0]}, {0, 1}};
}

TEST_P(EveryDevice, TakesScalesThatAreRepeatedForEachRequest) {
    Case made(paged({40, 9, 70}).quantized(HALATION_F8_E4M3FN, Scales::head));
    made.args.k_scale = repeated(made.args.k_scale, 3);
    made.args.v_scale = repeated(made.args.v_scale, 3);
    made.args.v_scale.strides[1] = 0;
    Call call(target, std::move(made));
    call.args.k_scale.strides[0] = 2;
    EXPECT_TRUE(
        no_fault(call.refusal_fault(call.start(), "k_scale has shape [3, 2] and a first stride of 2")));
    call.args.k_scale.strides[0] = 0;
    EXPECT_TRUE(no_fault(call.start_and_judge()));
}

TEST_P(EveryDevice, TakesRepeatedScalesOfOneForA16BitCache) {
    Case made(paged({40, 9}));
    made.args.k_scale = made.args.v_scale = repeated(made.buffers.floats({1, 1}), 2);
    Call call(target, std::move(made));
    EXPECT_TRUE(no_fault(call.start_and_judge()));
    call.poke(call.args.k_scale, 1, 0x40000000);
    EXPECT_TRUE(
        no_fault(refusal_fault(halation_attention_validate(&call.args, &call.context), "k_scale is 2")));
}

TEST_P(EveryDevice, AppendsOnlyAsManyRowsAsThereAreSlots) {
    for (const Recipe &recipe : {paged({}), mla({}).quantized(HALATION_F8_E4M3FN, Scales::token)}) {
        AppendCase append(recipe, 2, {17, 3, 4, 5});
        append.args.slots.shape[0] = 2;
        EXPECT_TRUE(no_fault(append.fault(target)));
    }
    AppendCase append(paged({}), 2, {17, 3, 4, 5});
    append.args.k.shape[0] = append.args.v.shape[0] = 3;
    EXPECT_NE(append.fault(target).find("slots has shape [4]"), std::string::npos);
}

TEST_P(EveryDevice, TakesABoundOnTheQueriesOfARequest) {
    const Recipe mixed = paged({90, 40, 70}).queries({1, 20, 3});
    for (const int32_t bound : {20, 21, INT32_MAX})
        EXPECT_TRUE(computes(mixed.with(&Recipe::max_q_len, bound)));
    EXPECT_TRUE(computes(paged({90, 40}).with(&Recipe::spare_tokens, 30).with(&Recipe::max_q_len, 1)));
    // Without q_indptr, the shapes say it all.
    EXPECT_TRUE(computes(dense(2, 9).with(&Recipe::max_q_len, 1)));
}

// A CPU refuses the call. A GPU cannot look, so it must stay inside its tensors and spare the other request.
TEST_P(EveryDevice, SurvivesAndNamesARequestOverTheBound) {
    Call call(target, paged({90, 40}).queries({2, 20}).with(&Recipe::max_q_len, 19));
    EXPECT_TRUE(no_fault(refusal_fault(halation_attention_validate(&call.args, &call.context), "max_q_len")));
    const halation_status status = call.start();
    EXPECT_TRUE(no_fault(on_cpu() ? call.refusal_fault(status, "max_q_len") : call.fault_in_first(1)));
}

TEST_P(EveryDevice, ReadsNoFieldThatAnOlderProgramLacks) {
    Call call(target, paged({90, 40}).queries({2, 20}));
    call.args.struct_size = offsetof(halation_attention_args, rope_is_value);
    call.args.rope_is_value = call.args.max_q_len = call.args.key_run = 2;
    EXPECT_TRUE(no_fault(call.start_and_judge()));
}

}  // namespace
}  // namespace halation::tests
