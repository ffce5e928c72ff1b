// What the passes make of a schedule, and that the verifier sees what a faulty one would leave.
#include <gmock/gmock.h>

#include "tests/backend/pipelines.h"

namespace halation::tile::tests {
namespace {
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<std::string>;

Program compiled(const Definition &define, const std::string &architecture) {
    Sketch sketch(architecture);
    define(sketch);
    return sketch.compiled();
}

Words kinds_of(const Ops &ops) {
    Words kinds;
    for (const Op &op : ops) kinds.emplace_back(op.name());
    return kinds;
}

Words kinds_in_last_loop(const Ops &ops) {
    Words kinds;
    for_each_op(ops, [&](const Op &op) {
        if (const auto *loop = op.as<Loop>()) kinds = kinds_of(loop->body);
    });
    return kinds;
}

TEST(Passes, AProductAddsStraightIntoItsFold) {
    const Program program = compiled(blocked_matmul, "sm_80");
    EXPECT_EQ(program.tiles.count("product"), 0);
    EXPECT_THAT(describe(program), HasSubstr("contract sum x0<64 x1<64 x2<64 += mma_16x8x16("));
}

TEST(Passes, ARingIsFilledAhead) {
    const Program program = compiled(blocked_matmul, "sm_80");
    EXPECT_THAT(kinds_in_last_loop(program.consumer),
                ElementsAre("wait_copies", "barrier", "branch", "commit_copies", "contract"));
    EXPECT_THAT(describe(program),
                AllOf(HasSubstr("wait_copies until 1 left"), HasSubstr("for step (step + 2)")));
    EXPECT_EQ(program.shared_bytes, 2 * 3 * 64 * 64 * 2);
}

TEST(Passes, ATileIsReleasedOnlyAfterItsReaderHasFinished) {
    const Program program = compiled(blocked_matmul, "sm_90a");
    EXPECT_THAT(kinds_in_last_loop(program.consumer),
                ElementsAre("await", "await", "contract", "wait_matrices", "release", "release"));
    EXPECT_THAT(kinds_in_last_loop(program.producer), ElementsAre("copy", "look_up", "report_progress"));
}

TEST(Passes, AnItemsTileIsReleasedWithinItsLastStep) {
    const Program program = compiled(
        [](Sketch &s) {
            listed_rows(s);
            s.func("left").async();
        },
        "sm_90a");
    EXPECT_THAT(kinds_in_last_loop(program.consumer),
                ElementsAre("await", "contract", "wait_matrices", "release", "release"));
    EXPECT_THAT(describe(program), HasSubstr("release left in the last step"));
}

TEST(Passes, AnIndexThatFindsAnotherIsLoadedAStepEarlier) {
    const Program program = compiled(listed_rows, "sm_90a");
    EXPECT_THAT(kinds_in_last_loop(program.producer),
                ElementsAre("copy", "look_up", "look_up", "report_progress"));
    EXPECT_THAT(describe(program), HasSubstr("for step (min(step + 3, steps) + -1)"));
}

TEST(Passes, WarpsHandOverATileWhileTheyMultiplyTheirOwnCopy) {
    const Program program = compiled(chained_matmuls, "sm_90a");
    const auto roles = std::find_if(program.consumer.begin(), program.consumer.end(), [](const Op &op) {
        return op.is<Branch>() && !op.as<Branch>()->otherwise.empty();
    });
    ASSERT_NE(roles, program.consumer.end());
    EXPECT_THAT(kinds_in_last_loop(roles->as<Branch>()->body),
                ElementsAre("await", "contract", "wait_matrices", "map", "contract", "barrier", "map",
                            "barrier", "wait_matrices", "release"));
    EXPECT_THAT(kinds_in_last_loop(roles->as<Branch>()->otherwise),
                ElementsAre("await", "barrier", "barrier", "contract", "wait_matrices", "release"));
    EXPECT_THAT(describe(program), AllOf(HasSubstr("wgmma(rounded_held("), HasSubstr("wgmma(rounded(")));
}

TEST(Passes, WarpsMeetAtABarrierToJoinAReduction) {
    const Words kinds = kinds_of(compiled(softmax, "gfx942").consumer);
    const Words join{"reduce", "combine_lanes", "publish", "barrier", "combine_warps"};
    const auto first = std::search(kinds.begin(), kinds.end(), join.begin(), join.end());
    ASSERT_NE(first, kinds.end());
    EXPECT_NE(std::search(first + 1, kinds.end(), join.begin(), join.end()), kinds.end());
}

TEST(Passes, AnObserverSeesEachOne) {
    Sketch sketch("sm_80");
    blocked_matmul(sketch);
    std::map<std::string, std::string> after;
    compile(Halide::Pipeline(sketch.outputs), sketch.tiles, "sm_80", 0,
            [&](const std::string &pass, const Program &program) { after[pass] = describe(program); });
    EXPECT_THAT(after["stage_operands"], HasSubstr("map left"));
    EXPECT_THAT(after["plan_copies"], HasSubstr("copy left"));
}

void expect_caught(const Definition &define, const std::function<void(Program &)> &damage,
                   const std::string &cause) {
    Program program = compiled(define, "sm_90a");
    damage(program);
    EXPECT_THAT([&] { verify(program); }, testing::ThrowsMessage<std::logic_error>(HasSubstr(cause)));
}

TEST(Verifier, CatchesAReadBeforeAnyWrite) {
    expect_caught(
        softmax, [](Program &p) { p.consumer.erase(p.consumer.begin()); },
        "reads logits before anything writes it");
}

TEST(Verifier, CatchesALoopOverAPartOfATile) {
    expect_caught(
        softmax, [](Program &p) { p.consumer[0].as<Map>()->axes[0].extent /= 2; },
        "is not its tile's dimension");
}

TEST(Verifier, CatchesALayoutThatMissesElements) {
    expect_caught(
        softmax, [](Program &p) { p.tiles.at("weights").layout[0].lane.stride = 1; }, "does not cover 512");
}

TEST(Verifier, CatchesAReadOfAnotherThreadsRegister) {
    const auto shift_reads = [](Program &p) {
        for (Op &op : p.consumer)
            if (auto *map = op.as<Map>(); map != nullptr && map->tile == "weights")
                map->value = with_values(map->value, {{"x0", (variable("x0") + 1) % 512}});
    };
    expect_caught(softmax, shift_reads, "that other threads hold");
}

TEST(Verifier, CatchesTilesThatOverlap) {
    expect_caught(
        blocked_matmul, [](Program &p) { p.tiles.at("right").offset -= 1024; }, "given out twice");
}

TEST(Verifier, CatchesARingThatIsNeverReleased) {
    const auto drop_releases = [](Program &p) {
        change_each_op(p.consumer, [](Op &op) { op = op.is<Release>() ? Barrier{} : op; });
    };
    expect_caught(blocked_matmul, drop_releases, "not both awaited and released");
}

}  // namespace
}  // namespace halation::tile::tests
