// Appending to caches. Every byte must equal the reference's.
#include <cstring>
#include <numeric>

#include "tests/reference/elements.h"
#include "tests/runtime/harness/devices.h"
#include "tests/runtime/harness/operations.h"

namespace halation::tests {
namespace {

using R = Recipe;
using namespace support;

constexpr int64_t kPages = 5;
Numbers some_slots() { return {17, -1, 0, 79, 18, 15, -1, 16}; }
Recipe cache() { return paged({}); }

Numbers counting_to(int64_t count) {
    Numbers slots(count);
    std::iota(slots.begin(), slots.end(), 0);
    return slots;
}

std::vector<Recipe> every_layout(const Recipe &base) {
    const Recipe blocked = base.laid_out(HALATION_KV_BLOCKED);
    return {base.dims(192, 128),
            base.laid_out(HALATION_KV_HND).f16(),
            blocked,
            blocked.with(&R::values_in_runs, true),
            base.dims(576, 512),
            blocked.dims(576, 64),
            mla({}).quantized(base.fp8, base.scales),
            mla({}).quantized(base.fp8, base.scales).latent_of(256),
            mla({}).quantized(base.fp8, base.scales).latent_of(512, 0),
            mla({}).quantized(base.fp8, base.scales).latent_of(64, 0),
            mla({}).quantized(base.fp8, base.scales).with(&R::joined, true)};
}

TEST_P(EveryDevice, AppendsToEveryLayout) {
    for (const Recipe &recipe : every_layout(cache()))
        EXPECT_TRUE(no_fault(AppendCase(recipe, kPages, some_slots()).fault(target))) << recipe.description();
    EXPECT_TRUE(
        no_fault(AppendCase(cache().dims(8, 512).pages_of(1), 80, some_slots(), HALATION_I64).fault(target)));
    EXPECT_TRUE(no_fault(AppendCase(cache(), kPages, {}).fault(target)));
    EXPECT_TRUE(no_fault(
        AppendCase(cache().dims(8).pages_of(100), 400, counting_to(sized(300, 40000))).fault(target)));
}

TEST_P(EveryDevice, AppendsThroughAnyView) {
    for (const Spacing spacing :
         {Spacing::padded, Spacing::transposed, Spacing::unaligned, Spacing::reversed})
        for (const Recipe &recipe : {cache(), cache().quantized(HALATION_F8_E4M3FN, Scales::token)})
            EXPECT_TRUE(
                no_fault(AppendCase(recipe.with(&R::spacing, spacing), kPages, some_slots()).fault(target)))
                << static_cast<int>(spacing);
}

TEST_P(EveryDevice, QuantizesWithGivenScales) {
    for (const auto &[format, scales] : {std::pair{HALATION_F8_E4M3FN, Scales::token},
                                         {HALATION_F8_E4M3FNUZ, Scales::head},
                                         {HALATION_F8_E5M2, Scales::tensor},
                                         {HALATION_F8_E4M3FN, Scales::none}})
        for (const Recipe &recipe : every_layout(cache().quantized(format, scales)))
            EXPECT_TRUE(no_fault(AppendCase(recipe, kPages, some_slots()).fault(target)))
                << recipe.description();
}

TEST_P(EveryDevice, ComputesScalesThatUseTheWholeRange) {
    for (const Recipe &recipe : every_layout(cache().quantized(HALATION_F8_E4M3FN, Scales::token))) {
        AppendCase append(recipe, kPages, some_slots());
        append.args.compute_scales = 1;
        // A token of zeros has no largest value to fit.
        if (is_present(append.args.k))
            std::memset(append.args.k.data, 0, recipe.key_dim * element_bytes(recipe.type));
        EXPECT_TRUE(no_fault(append.fault(target))) << recipe.description();
    }
}

// Ties go to even, what is too large saturates, and NaN stays NaN.
TEST_P(EveryDevice, RoundsEverySixteenBitNumberToFp8) {
    for (const auto &[type, format] : {std::pair{HALATION_F16, HALATION_F8_E4M3FN},
                                       {HALATION_BF16, HALATION_F8_E4M3FNUZ},
                                       {HALATION_F16, HALATION_F8_E5M2}}) {
        const Recipe recipe =
            cache().grouped(1, 1).dims(512).with(&R::type, type).quantized(format, Scales::none);
        AppendCase append(recipe, 4, counting_to(64));
        std::iota(static_cast<uint16_t *>(append.args.k.data),
                  static_cast<uint16_t *>(append.args.k.data) + 0x8000, 0);
        std::iota(static_cast<uint16_t *>(append.args.v.data),
                  static_cast<uint16_t *>(append.args.v.data) + 0x8000, 0x8000);
        EXPECT_TRUE(no_fault(append.fault(target))) << recipe.description();
    }
}

// A CPU refuses the call. A GPU skips the bad slots.
TEST_P(EveryDevice, SurvivesAndNamesBadSlots) {
    for (const auto &[slot, type] : {std::pair{int64_t{80}, HALATION_I32},
                                     {-2, HALATION_I32},
                                     {INT32_MAX, HALATION_I32},
                                     {(int64_t{1} << 32) + 3, HALATION_I64}}) {
        AppendCase append(cache(), kPages, {4, slot}, type);
        Mirror mirror(target, append.buffers);
        const halation_append_args args = append.placed(mirror);
        const halation_context context = target.context();
        EXPECT_TRUE(no_fault(refusal_fault(halation_append_validate(&args, &context), "slots[1]")));
        if (on_cpu()) {
            EXPECT_TRUE(no_fault(refusal_fault(halation_append_kv(&args, &context), "slots[1]")));
            mirror.download(nullptr);
        }
        EXPECT_TRUE(no_fault(on_cpu() ? mirror.difference() : append.fault(target))) << slot;
    }
}

// Ways to spoil an append, each with a word that its refusal must hold.
using Faults = std::vector<std::pair<const char *, void (*)(halation_append_args &)>>;

// Every spoiled append is refused by name, and none of them writes anything.
void expect_refusals(const Target &target, const AppendCase &append, const Faults &faults) {
    Mirror mirror(target, append.buffers);
    const halation_context context = target.context();
    for (const auto &[word, spoil] : faults) {
        halation_append_args args = append.placed(mirror);
        spoil(args);
        EXPECT_TRUE(no_fault(refusal_fault(halation_append_kv(&args, &context), word)));
    }
    mirror.download(nullptr);
    EXPECT_TRUE(no_fault(mirror.difference()));
}

TEST_P(EveryDevice, RefusesBadAppendsByName) {
    using Args = halation_append_args;
    const AppendCase append(cache().quantized(HALATION_F8_E5M2, Scales::head), kPages, some_slots());
    const Faults faults{
        {"k ", [](Args &a) { a.k.shape[1] = 1; }},
        {"v ", [](Args &a) { a.v.dtype = HALATION_F16; }},
        {"slots", [](Args &a) { a.slots.shape[0] = 9; }},
        {"ckv", [](Args &a) { a.ckv = a.k; }},
        {"v_cache", [](Args &a) { a.v_cache.data = a.k_cache.data; }},
        {"compute_scales", [](Args &a) { a.compute_scales = 1; }},
    };
    expect_refusals(target, append, faults);
}

TEST_P(EveryDevice, RefusesBadLatentsByName) {
    using Args = halation_append_args;
    const AppendCase append(mla({}).latent_of(256), kPages, some_slots());
    const Faults faults{
        {"kpe is missing", [](Args &a) { a.kpe = {}; }},
        {"kpe_cache", [](Args &a) { a.kpe_cache = {}; }},
        {"ckv ", [](Args &a) { a.ckv.shape[1] = 192; }},
        {"ckv_cache", [](Args &a) { a.ckv.shape[1] = a.ckv_cache.shape[2] = 200; }},
    };
    expect_refusals(target, append, faults);
}

// An engine's step, with nothing waiting between its two calls.
TEST_P(EveryDevice, AttendsToWhatWasJustAppended) {
    Call call(target, paged({40}).dims(128));
    const halation_attention_args &host = call.on_host().args;
    const int64_t page = static_cast<const int32_t *>(host.block_table.data)[2], offset = 7;
    AppendCase append(cache().dims(128), 1, {page * 16 + offset});
    const Bytes nan(packed_bytes(append.args.k), 0xff);
    for (const auto &[fresh, field] : {std::pair{&append.args.k, &halation_attention_args::k_cache},
                                       {&append.args.v, &halation_attention_args::v_cache}}) {
        std::memcpy(fresh->data, reference::address(host.*field, {page, offset}), nan.size());
        target.device().upload(reference::address(call.args.*field, {page, offset}), nan.data(), nan.size(),
                               nullptr);
    }
    const Mirror mirror(target, append.buffers);
    halation_append_args args = append.placed(mirror);
    args.k_cache = call.args.k_cache;
    args.v_cache = call.args.v_cache;
    ASSERT_EQ(halation_append_kv(&args, &call.context), HALATION_OK) << halation_last_error();
    EXPECT_TRUE(no_fault(call.start_and_judge()));
}

TEST_P(EveryDevice, AttendsToLatentsThatWereJustAppended) {
    using Args = halation_attention_args;
    for (const Recipe &recipe : {mla({40}).latent_of(448).rope_as_value(), mla({40}).latent_of(512, 0),
                                 mla({40}).latent_of(64, 0)}) {
        Call call(target, recipe);
        const Args &host = call.on_host().args;
        const int64_t page = static_cast<const int32_t *>(host.block_table.data)[2], offset = 7;
        AppendCase append(recipe, 1, {page * 16 + offset});
        for (const auto &[fresh, field] :
             {std::pair{&append.args.ckv, &Args::ckv_cache}, {&append.args.kpe, &Args::kpe_cache}}) {
            if (!is_present(*fresh)) continue;
            const Bytes nan(packed_bytes(*fresh), 0xff);
            std::memcpy(fresh->data, reference::address(host.*field, {page, offset}), nan.size());
            target.device().upload(reference::address(call.args.*field, {page, offset}), nan.data(),
                                   nan.size(), nullptr);
        }
        const Mirror mirror(target, append.buffers);
        halation_append_args args = append.placed(mirror);
        args.ckv_cache = call.args.ckv_cache;
        args.kpe_cache = call.args.kpe_cache;
        ASSERT_EQ(halation_append_kv(&args, &call.context), HALATION_OK) << halation_last_error();
        EXPECT_TRUE(no_fault(call.start_and_judge()));
    }
}

}  // namespace
}  // namespace halation::tests
