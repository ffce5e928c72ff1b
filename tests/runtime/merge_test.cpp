// The merge of states.
#include <cmath>

#include "tests/runtime/harness/devices.h"
#include "tests/runtime/harness/operations.h"

namespace halation::tests {
namespace {

using namespace support;

TEST_P(EveryDevice, MergesAnyNumberOfStates) {
    for (const int64_t states : {0, 1, 2, 33, 150})
        EXPECT_TRUE(no_fault(MergeCase(HALATION_BF16, {states, 3, 2, 64}).fault(target))) << states;
    EXPECT_TRUE(no_fault(MergeCase(HALATION_BF16, {2, 0, 2, 64}).fault(target)));
    EXPECT_TRUE(no_fault(MergeCase(HALATION_F16, {3, sized(40, 9000), 8, 8}).fault(target)));
}

TEST_P(EveryDevice, MergesAnyDimensionAndView) {
    for (const int64_t dim : {8, 72, 512})
        EXPECT_TRUE(no_fault(MergeCase(HALATION_F16, {4, 5, 3, dim}).fault(target))) << dim;
    for (const Spacing spacing :
         {Spacing::padded, Spacing::transposed, Spacing::unaligned, Spacing::reversed})
        EXPECT_TRUE(no_fault(MergeCase(HALATION_BF16, {3, 4, 2, 128}, spacing).fault(target)))
            << static_cast<int>(spacing);
}

TEST_P(EveryDevice, MergesInBaseTwoAndWithoutAnLse) {
    MergeCase merge(HALATION_BF16, {4, 3, 2, 64});
    merge.args.lse_base = HALATION_LSE_BASE_2;
    EXPECT_TRUE(no_fault(merge.fault(target)));
    merge.args.lse = {};
    EXPECT_TRUE(no_fault(merge.fault(target)));
}

TEST_P(EveryDevice, MergesHugeAndEmptyStates) {
    const auto lse = [](int64_t state, int64_t token, int64_t) -> double {
        const std::vector<std::vector<double>> rows{{5000, 5001, 4990},
                                                    {-5000, -5001, -4999},
                                                    {1e30, 0, -1e30},
                                                    {-1e35, -INFINITY, -1e35},
                                                    {-INFINITY, -INFINITY, -INFINITY},
                                                    {-INFINITY, 2, -INFINITY},
                                                    {INFINITY, 2, -INFINITY},
                                                    {INFINITY, INFINITY, INFINITY}};
        return rows[token][state];
    };
    EXPECT_TRUE(no_fault(MergeCase(HALATION_F16, {3, 8, 1, 64}, Spacing::packed, lse).fault(target)));
}

// One state of a stack of them.
halation_tensor state_of(const halation_tensor &states, int64_t index) {
    halation_tensor one{reference::address(states, {index}), states.dtype, states.rank - 1, {}, {}};
    std::copy_n(states.shape + 1, one.rank, one.shape);
    std::copy_n(states.strides + 1, one.rank, one.strides);
    return one;
}

TEST_P(EveryDevice, MergesIntoAnyOneOfItsStates) {
    for (const int64_t dim : {64, 128, 256, 512})
        for (const int64_t state : {0, 5}) {
            MergeCase merge(HALATION_BF16, {6, sized(3, 300), 2, dim},
                            state == 0 ? Spacing::packed : Spacing::reversed);
            merge.args.out = state_of(merge.args.outs, state);
            merge.args.lse = state_of(merge.args.lses, state);
            EXPECT_TRUE(no_fault(merge.fault(target))) << dim << ", state " << state;
        }
}

TEST_P(EveryDevice, MergesStatesFromUnrelatedBuffers) {
    for (const int64_t stacked : {0, 1, 4}) {
        MergeCase merge(HALATION_F16, {stacked, 7, 3, 200});
        MergeCase other(HALATION_F16, {1, 7, 3, 200}, Spacing::padded,
                        [](int64_t, int64_t token, int64_t head) { return head - 9 * token; });
        for (Bytes &block : other.buffers.blocks) merge.buffers.blocks.push_back(std::move(block));
        halation_merge_args &args = merge.args;
        args.other_out = state_of(other.args.outs, 0);
        args.other_lse = state_of(other.args.lses, 0);
        if (stacked == 1) {
            args.outs = state_of(args.outs, 0);
            args.lses = state_of(args.lses, 0);
        }
        EXPECT_TRUE(no_fault(merge.fault(target))) << stacked;
        args.out = args.other_out;
        args.lse = args.other_lse;
        EXPECT_TRUE(no_fault(merge.fault(target))) << stacked << ", in place";
    }
}

// Two windows that divide the keys between them, joined on the device, give the attention over all keys.
TEST_P(EveryDevice, MergesPartsOfARequestIntoTheWhole) {
    Call call(target, paged({100}).dims(128).f16().non_causal().at({40}).with(&Recipe::lse_base,
                                                                              HALATION_LSE_BASE_2));
    const halation_attention_args whole = call.args;
    const DeviceMemory outs(target, 2 * packed_bytes(whole.out)), lses(target, 2 * packed_bytes(whole.lse));
    for (const int part : {0, 1}) {
        call.args.out.data = outs.data() + part * packed_bytes(whole.out);
        call.args.lse.data = lses.data() + part * packed_bytes(whole.lse);
        call.args.window_left = part == 0 ? -1 : 0;
        call.args.window_right = part == 0 ? 0 : -1;
        call.poke(call.args.q_positions, 0, 39 + part);
        ASSERT_EQ(call.start(), HALATION_OK) << halation_last_error();
    }
    halation_merge_args merge;
    halation_merge_args_init(&merge);
    merge.outs = packed(outs.data(), HALATION_F16, {2, 1, 4, 128});
    merge.lses = packed(lses.data(), HALATION_F32, {2, 1, 4});
    merge.out = whole.out;
    merge.lse = whole.lse;
    merge.lse_base = HALATION_LSE_BASE_2;
    ASSERT_EQ(halation_merge_states(&merge, &call.context), HALATION_OK) << halation_last_error();
    EXPECT_TRUE(no_fault(call.fault()));
}

TEST_P(EveryDevice, RefusesBadMergesByName) {
    using Args = halation_merge_args;
    const MergeCase merge(HALATION_BF16, {2, 3, 2, 64});
    Mirror mirror(target, merge.buffers);
    const halation_context context = target.context();
    const std::vector<std::pair<const char *, void (*)(Args &)>> faults{
        {"outs", [](Args &a) { a.outs.rank = 2; }},
        {"lses", [](Args &a) { a.lses.shape[0] = 1; }},
        {"lses", [](Args &a) { a.lses.dtype = HALATION_BF16; }},
        {"out ", [](Args &a) { a.out.shape[2] = 32; }},
        {"other strides",
         [](Args &a) {
             a.out.data = a.outs.data;
             a.outs.strides[1] = 0;
         }},
        {"other_lse", [](Args &a) { a.other_out = a.out; }},
        {"lse_base", [](Args &a) { a.lse_base = 2; }},
    };
    for (const auto &[word, spoil] : faults) {
        Args args = merge.placed(mirror);
        spoil(args);
        EXPECT_TRUE(no_fault(refusal_fault(halation_merge_states(&args, &context), word)));
    }
    mirror.download(nullptr);
    EXPECT_TRUE(no_fault(mirror.difference()));
}

}  // namespace
}  // namespace halation::tests
