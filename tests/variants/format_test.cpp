// A program's own cache format, from docs/examples/format: appended to, and attended over.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "tests/reference/elements.h"
#include "tests/reference/numbers.h"
#include "tests/runtime/harness/call.h"

namespace halation::tests {
namespace {

using support::Target;

// Rounds the cache to what the format holds exactly: each 32 channels are at most 7 of one step, and one
// is 7.
void make_exact(const halation_tensor &cache) {
    const int64_t count = cache.shape[0] * cache.strides[0];
    for (int64_t n = 0; n < count; n++) {
        void *element = static_cast<uint16_t *>(cache.data) + n;
        const double step = n / 32 % 3 == 0 ? 0.25 : 0.125, value = reference::load(element, HALATION_BF16);
        const double code = n % 32 == n / 32 % 32 ? 7 : std::clamp(std::round(value / step), -7., 7.);
        if (!std::isnan(value)) reference::store(element, HALATION_BF16, code * step);
    }
}

// A call whose bf16 cache, which the reference reads, has been appended slot by slot to one of nibbles.
class OverNibbles {
public:
    OverNibbles(const Target &target, const std::string &architecture, const Recipe &recipe)
        : target_(target), architecture_(architecture), call_(target, exact_case(recipe)) {
        halation_attention_args &args = call_.args;
        const int64_t slots = args.k_cache.shape[0] * args.k_cache.shape[1];
        Numbers every_slot(slots);
        std::iota(every_slot.begin(), every_slot.end(), 0);
        const halation_tensor numbers = buffers_.indices(every_slot);
        const halation_tensor keys = buffers_.make(HALATION_F8_E4M3FN, support::shape_of(args.k_cache)),
                              values = buffers_.make(HALATION_F8_E4M3FN, support::shape_of(args.v_cache));
        mirror_.emplace(target, buffers_);

        halation_append_args append{};
        append.struct_size = sizeof append;
        append.k = as_tokens(args.k_cache);
        append.v = as_tokens(args.v_cache);
        append.slots = mirror_->place(numbers);
        append.k_cache = args.k_cache = mirror_->place(keys);
        append.v_cache = args.v_cache = mirror_->place(values);
        const std::string kernel = architecture + "_nibbles_append_fp8_bf16_d512";
        halation_context context = target.context();
        context.kernel = kernel.c_str();
        support::check(halation_append_kv(&append, &context));
    }

    // `kernel` is the built-in one that it is like.
    std::string fault_with(const std::string &kernel) {
        const std::string name = architecture_ + "_nibbles_" + kernel;
        call_.context.kernel = name.c_str();
        const support::DeviceMemory workspace = support::attach_workspace(target_, call_.args, call_.context);
        return call_.start_and_judge();
    }

private:
    Target target_;
    std::string architecture_;
    Call call_;
    Buffers buffers_;
    std::optional<Mirror> mirror_;

    static Case exact_case(const Recipe &recipe) {
        Case made(recipe);
        for (const halation_tensor &cache : {made.args.k_cache, made.args.v_cache}) make_exact(cache);
        return made;
    }

    // [pages, page, Hkv, D] as [T, Hkv, D].
    static halation_tensor as_tokens(halation_tensor cache) {
        cache.shape[1] *= cache.shape[0];
        cache.rank = 3;
        std::copy_n(cache.shape + 1, 3, cache.shape);
        std::copy_n(cache.strides + 1, 3, cache.strides);
        return cache;
    }
};

class OwnFormat : public testing::TestWithParam<std::string> {};

TEST_P(OwnFormat, ServesAppendDecodeAndPrefill) {
    const bool on_cpu = GetParam() == "cpu";
    const std::string architecture = on_cpu ? "x86_64" : GetParam().substr(4);
    for (const int64_t dimension : {128, 64}) {
        const Recipe decode = paged({70, 0, 300}).dims(dimension),
                     prefill = paged({150, 40}).queries({90, 2}).dims(dimension);
        EXPECT_EQ(OverNibbles(Target::open(GetParam()), architecture, decode)
                      .fault_with(on_cpu ? "decode4_fp8_bf16_d512" : "decode_fp8_bf16_d128"),
                  "");
        EXPECT_EQ(OverNibbles(Target::open(GetParam()), architecture, prefill)
                      .fault_with(on_cpu ? "prefill8_fp8_bf16_d512" : "prefill_fp8_bf16_d128"),
                  "");
    }
}

INSTANTIATE_TEST_SUITE_P(, OwnFormat, testing::Values(HALATION_VARIANT_DEVICES));

TEST(OwnFormatOnCpu, IsNeverChosenForAnFp8Cache) {
    const Recipe recipe = paged({70}).dims(128).quantized(HALATION_F8_E4M3FN, Scales::tensor);
    EXPECT_EQ(Call(Target::open("cpu"), recipe).start_and_judge(), "");
}

TEST(OwnFormatOnCpu, RefusesAHeadDimensionThatItCannotPack) {
    Call call(Target::open("cpu"), paged({70}).dims(48).quantized(HALATION_F8_E4M3FN, Scales::none));
    call.context.kernel = "x86_64_nibbles_decode4_fp8_bf16_d512";
    EXPECT_EQ(call.refusal_fault(call.start(), "cannot pack"), "");
}

}  // namespace
}  // namespace halation::tests
