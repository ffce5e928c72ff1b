// Strided, unaligned and very large views.
#include "tests/reference/elements.h"
#include "tests/runtime/harness/devices.h"

namespace halation::tests {
namespace {

using R = Recipe;
using namespace support;

std::vector<Recipe> one_of_each_kind() {
    return {paged({70, 40}).queries({1, 20}).with(&R::mask, HALATION_F32),
            paged({70, 9}).quantized(HALATION_F8_E4M3FN, Scales::token).laid_out(HALATION_KV_HND),
            paged({40}).laid_out(HALATION_KV_BLOCKED),
            dense(2, 140).queries({20, 20}).grouped(2, 1).dims(128),
            ragged({33, 8}),
            mla({20, 7}).with(&R::joined, true)};
}

TEST_P(EveryDevice, UsesStridedViewsWhereTheyLie) {
    for (const Spacing spacing : {Spacing::padded, Spacing::transposed})
        for (const Recipe &recipe : one_of_each_kind())
            EXPECT_TRUE(computes(recipe.with(&R::spacing, spacing)));
}

// A CPU takes them all.
TEST_P(EveryDevice, ComputesOrRefusesUnalignedAndReversedViews) {
    for (const Spacing spacing : {Spacing::unaligned, Spacing::reversed}) {
        for (const Recipe &recipe : one_of_each_kind()) {
            Call call(target, recipe.with(&R::spacing, spacing));
            const halation_status status = call.start();
            EXPECT_TRUE(
                no_fault(status == HALATION_OK || on_cpu() ? call.fault() : call.refusal_fault(status, "")))
                << call.on_host().recipe.description();
        }
    }
}

TEST_P(EveryDevice, TakesBroadcastKeysAndOneTensorAsBothKAndV) {
    Case made(dense(3, 140).queries({20, 20, 20}).grouped(2, 1).dims(128));
    made.args.k.strides[0] = 0;
    made.args.v = made.args.k;
    EXPECT_TRUE(computes(std::move(made)));
}

// A copy of a packed tensor whose outermost slices lie far apart. Only the slices are ever touched, so
// on a host the gaps take no memory.
class Scattered {
public:
    // Slice n moves to index `first + n` of a dimension with the given stride.
    Scattered(const Target &target, halation_tensor &tensor, int64_t first, int64_t stride)
        : target_(target), original_(tensor), first_(first) {
        tensor.shape[0] += first;
        tensor.strides[0] = stride;
        memory_ = DeviceMemory(
            target, ((tensor.shape[0] - 1) * stride + original_.strides[0]) * element_bytes(tensor.dtype));
        tensor.data = memory_.data();
        moved_ = tensor;
        copy_slices(false);
    }

    void copy_back() const { copy_slices(true); }

private:
    void copy_slices(bool back) const {
        Bytes slice(original_.strides[0] * element_bytes(original_.dtype));
        for (int64_t n = 0; n < original_.shape[0]; n++) {
            void *near = reference::address(original_, {n}), *far = reference::address(moved_, {first_ + n});
            target_.device().download(slice.data(), back ? far : near, slice.size(), nullptr);
            target_.device().upload(back ? near : far, slice.data(), slice.size(), nullptr);
        }
    }

    Target target_;
    halation_tensor original_, moved_{};
    int64_t first_;
    DeviceMemory memory_;
};

// Past 2^31 elements, and for 16-bit types past 4 GiB.
constexpr int64_t kFar = (int64_t{1} << 31) + 4096;

using Field = halation_tensor halation_attention_args::*;

std::string fault_when_far_apart(const Target &target, const Recipe &recipe, Field field) {
    Call call(target, recipe);
    halation_tensor &tensor = call.args.*field;
    const Scattered scattered(target, tensor, 0,
                              (kFar / (tensor.shape[0] / 2 + tensor.shape[0] % 2) + 63) / 64 * 64);
    check(call.start());
    target.device().synchronize(nullptr);
    scattered.copy_back();
    return call.fault();
}

TEST_P(EveryDevice, TakesStridesPastFourGibibytes) {
    using Args = halation_attention_args;
    const Recipe prefill = dense(2, 140).queries({20, 20}).grouped(2, 1).dims(128), decode = paged({30, 9});
    for (const Field field : {&Args::q, &Args::k, &Args::v, &Args::out})
        EXPECT_TRUE(no_fault(fault_when_far_apart(target, prefill, field)));
    for (const Field field : {&Args::q, &Args::out})
        EXPECT_TRUE(no_fault(fault_when_far_apart(target, decode, field)));
    EXPECT_TRUE(no_fault(fault_when_far_apart(target, ragged({20, 20}), &Args::k)));
    EXPECT_TRUE(no_fault(fault_when_far_apart(target, decode.with(&R::mask, HALATION_BOOL), &Args::mask)));
}

// The request's pages are the last of a cache with more than 2^31 elements.
TEST_P(EveryDevice, ReachesTheEndOfAHugeCache) {
    for (const Recipe &recipe :
         {paged({50}).dims(128), paged({300}).queries({40}).grouped(2, 1).dims(128).pages_of(128),
          paged({50}).grouped(1, 1).pages_of(1).quantized(HALATION_F8_E4M3FN, Scales::tensor), mla({20})}) {
        Call call(target, recipe.in_csr());
        const bool is_mla = recipe.keys == Keys::mla;
        halation_tensor &keys = is_mla ? call.args.ckv_cache : call.args.k_cache,
                        &values = is_mla ? call.args.kpe_cache : call.args.v_cache;
        const int64_t first = kFar / keys.strides[0] + 1, entries = call.args.kv_indices.shape[0];
        const Scattered far_keys(target, keys, first, keys.strides[0]),
            far_values(target, values, first, values.strides[0]);
        const auto shift_table = [&](int64_t by) {
            const auto *pages = static_cast<const int32_t *>(call.on_host().args.kv_indices.data);
            for (int64_t n = 0; n < entries; n++)
                call.poke(call.args.kv_indices, n, static_cast<int32_t>(pages[n] + by));
        };
        shift_table(first);
        ASSERT_EQ(call.start(), HALATION_OK) << halation_last_error();
        shift_table(0);
        EXPECT_TRUE(no_fault(call.fault())) << recipe.description();
    }
}

}  // namespace
}  // namespace halation::tests
