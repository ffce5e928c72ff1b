// What the passes make of a schedule, and what they refuse.
#include <gmock/gmock.h>

#include "tests/backend/examples.h"

namespace halation::tile {
namespace {
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<Kind> kinds_in_last_loop(const std::vector<Op> &ops) {
    std::vector<Kind> kinds;
    for_each_op(ops, [&](const Op &op) {
        if (op.kind != Kind::loop) return;
        kinds.clear();
        for (const Op &inner : op.body) kinds.push_back(inner.kind);
    });
    return kinds;
}

template <class Example>
void expect_refusal(const Example &example, const std::string &func, const std::string &reason) {
    EXPECT_THAT([&] { example.compiled(); },
                ThrowsMessage<ScheduleError>(AllOf(HasSubstr("Func '" + func + "'"), HasSubstr(reason))));
}

TEST(Layouts, EveryInstructionsResultCoversItsTileOnce) {
    for (const char *name : {"sm_80", "sm_90a", "gfx90a", "gfx942", "gfx950", "gfx1100"}) {
        const Architecture &architecture = Architecture::named(name);
        for (const Instruction &instruction : architecture.instructions)
            for (const int interleave : {1, 2}) {
                const AxisLayout m = instruction.result_m.cover(64, interleave, 1, 2),
                                 n = instruction.result_n.cover(64, interleave, 2, 2);
                std::map<std::pair<int, int>, int> holders;
                for (int thread = 0; thread < 4 * architecture.warp_size; thread++) {
                    const auto start = [&](const AxisLayout &axis) {
                        return axis.warp.of(thread / architecture.warp_size) +
                               axis.lane.of(thread % architecture.warp_size);
                    };
                    for (int reg = 0; reg < m.registers() * n.registers(); reg++)
                        holders[{start(m) + m.offset(reg / n.registers()),
                                 start(n) + n.offset(reg % n.registers())}]++;
                }
                EXPECT_EQ(holders.size(), 64 * 64) << instruction.name;
                EXPECT_THAT(holders,
                            testing::Each(testing::Pair(testing::Pair(testing::Lt(64), testing::Lt(64)), 1)))
                    << instruction.name;
            }
    }
}

TEST(Passes, AProductAddsStraightIntoItsFold) {
    const Program program = examples::Matmul("sm_80").compiled();
    EXPECT_EQ(program.tiles.count("product"), 0);
    EXPECT_THAT(describe(program), HasSubstr("contract sum x0<64 x1<64 x2<64 += mma_16x8x16("));
}

TEST(Passes, ARingIsFilledAhead) {
    const Program program = examples::Matmul("sm_80").compiled();
    EXPECT_THAT(
        kinds_in_last_loop(program.consumer),
        ElementsAre(Kind::wait_copies, Kind::barrier, Kind::branch, Kind::commit_copies, Kind::contract));
    EXPECT_THAT(describe(program),
                AllOf(HasSubstr("wait_copies until 1 left"), HasSubstr("for step (step + 2)")));
    EXPECT_EQ(program.shared_bytes, 2 * 3 * 64 * 64 * 2);
}

TEST(Passes, ATileIsReleasedOnlyAfterItsReaderHasFinished) {
    const Program program = examples::Matmul("sm_90a").compiled();
    EXPECT_THAT(kinds_in_last_loop(program.consumer),
                ElementsAre(Kind::await, Kind::await, Kind::contract, Kind::wait_matrices, Kind::release,
                            Kind::release));
    EXPECT_THAT(kinds_in_last_loop(program.producer),
                ElementsAre(Kind::copy, Kind::look_up, Kind::report_progress));
}

TEST(Passes, WarpsHandOverATileWhileTheyMultiplyTheirOwnCopy) {
    const Program program = examples::Chain().compiled();
    const auto roles = std::find_if(program.consumer.begin(), program.consumer.end(),
                                    [](const Op &op) { return !op.otherwise.empty(); });
    ASSERT_NE(roles, program.consumer.end());
    EXPECT_THAT(kinds_in_last_loop(roles->body),
                ElementsAre(Kind::await, Kind::contract, Kind::wait_matrices, Kind::map, Kind::contract,
                            Kind::barrier, Kind::map, Kind::barrier, Kind::wait_matrices, Kind::release));
    EXPECT_THAT(kinds_in_last_loop(roles->otherwise),
                ElementsAre(Kind::await, Kind::barrier, Kind::barrier, Kind::contract, Kind::wait_matrices,
                            Kind::release));
    EXPECT_THAT(describe(program), AllOf(HasSubstr("wgmma(rounded_held("), HasSubstr("wgmma(rounded(")));
}

TEST(Passes, WarpsMeetAtABarrierToJoinAReduction) {
    std::vector<Kind> kinds;
    for (const Op &op : examples::Softmax("gfx942").compiled().consumer) kinds.push_back(op.kind);
    const std::vector<Kind> join{Kind::reduce, Kind::combine_lanes, Kind::publish, Kind::barrier,
                                 Kind::combine_warps};
    const auto first = std::search(kinds.begin(), kinds.end(), join.begin(), join.end());
    ASSERT_NE(first, kinds.end());
    EXPECT_NE(std::search(first + 1, kinds.end(), join.begin(), join.end()), kinds.end());
}

TEST(Refusals, AMissingInstruction) {
    examples::Matmul matmul("sm_80");
    matmul.tiles.tile_matmul(matmul.product, {"wgmma", 1, 4, 1});
    expect_refusal(matmul, "sum", "sm_80 has no instruction wgmma");
}

TEST(Refusals, ATileThatDoesNotDivide) {
    examples::Matmul matmul("sm_80");
    matmul.tiles.warps = 3;
    matmul.tiles.tile_matmul(matmul.product, {"mma_16x8x16", 1, 3, 1});
    expect_refusal(matmul, "sum", "extent of 64 does not divide into 3 warps");
}

TEST(Refusals, TooMuchSharedMemory) {
    examples::Matmul matmul("sm_90a");
    matmul.right.ring_buffer(30);
    expect_refusal(matmul, "right", "bytes of shared memory, but sm_90a has 232448");
}

TEST(Refusals, AProducerWithoutTheHardwareForOne) {
    examples::Matmul matmul("sm_80");
    matmul.left.async();
    expect_refusal(matmul, "left", "which sm_80 lacks");
}

TEST(Refusals, RingsOfUnequalDepth) {
    examples::Matmul matmul("sm_80");
    matmul.left.ring_buffer(2);
    EXPECT_THAT([&] { matmul.compiled(); },
                ThrowsMessage<ScheduleError>(HasSubstr("share one engine and depth")));
}

TEST(Refusals, SpeculationOnWhatIsNoScan) {
    examples::Matmul matmul("sm_80");
    matmul.tiles.speculate(matmul.sum, matmul.product, 1, false);
    expect_refusal(matmul, "sum", "only a carried scan can be speculated");
}

TEST(Refusals, APanelThatNoSwizzleHas) {
    examples::Matmul matmul("sm_80");
    EXPECT_THAT([&] { matmul.tiles.cut_into_panels(matmul.left, 48); },
                ThrowsMessage<ScheduleError>(AllOf(HasSubstr("Func 'left'"), HasSubstr("not 48"))));
}

TEST(Refusals, AVectorizedLoop) {
    examples::Softmax softmax("sm_80");
    softmax.weights.vectorize(softmax.x, 4);
    expect_refusal(softmax, "weights", "is not serial");
}

// Rows of 128 numbers, each divided by its sum, with loops that may cover less than a row.
struct Normalizing {
    static constexpr int kColumns = 128;
    int doubled = kColumns, summed = kColumns, stored = kColumns;

    Program compiled() const {
        using namespace Halide;
        const Var x("x"), y("y");
        const ImageParam a(Float(32), 2, "a");
        const RDom doubling(0, doubled), summing(0, summed), storing(0, stored, 0, 2);
        Func rows("rows"), sum("sum"), c("c");
        rows(x, y) = a(x, y);
        rows(doubling, y) = 2 * a(doubling, y);
        sum(y) = 0.F;
        sum(y) += rows(summing, y);
        c(x, y) = undef<float>();
        c(storing.x, storing.y) = rows(storing.x, storing.y) / sum(storing.y);
        Directives tiles;
        tiles.spread(rows.compute_root(), x, {32, 2});
        sum.compute_root();
        return compile(Pipeline(c), tiles, "sm_80");
    }
};

TEST(Refusals, ALoopOverAPartOfATile) {
    EXPECT_NO_THROW(Normalizing().compiled());
    expect_refusal(Normalizing{32, 128, 128}, "rows", "writes 32 of the 128 elements");
    expect_refusal(Normalizing{128, 64, 128}, "sum", "reads 64 of the 128 elements");
    expect_refusal(Normalizing{128, 128, 64}, "c", "reads 64 of the 128 elements");
}

TEST(Refusals, LayoutsThatDisagree) {
    examples::Softmax softmax("sm_80");
    softmax.tiles.spread(softmax.weights, softmax.x, {32, 1, 1, 2});
    expect_refusal(softmax, "logits", "lies in registers as");
}

TEST(Refusals, ALongDimensionThatNothingDealsOut) {
    examples::Softmax softmax("sm_80");
    softmax.tiles = {};
    expect_refusal(softmax, "logits", "nothing deals its 512 elements");
}

}  // namespace
}  // namespace halation::tile
