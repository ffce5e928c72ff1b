#include "runtime/cpu/plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

namespace halation::internal {
namespace {

CpuAttentionCode code(bool packs) {
    CpuAttentionCode made{};
    made.reading = packs ? Reading::packed : Reading::in_place;
    made.query_bytes = made.packed_bytes = 4;
    return made;
}

// 32 query heads on 8 KV heads of 128 channels, in an nhd cache.
class Planning : public testing::Test {
protected:
    struct Sizes {
        int32_t tokens, keys;
    };

    const Plan &plan(const std::vector<Sizes> &requests, int32_t threads) {
        q_indptr_ = {0};
        kv_lens_.clear();
        for (const Sizes &sizes : requests) {
            q_indptr_.push_back(q_indptr_.back() + sizes.tokens);
            kv_lens_.push_back(sizes.keys);
        }
        call.type = call.k_format.type = call.v_format.type = HALATION_BF16;
        call.kv_heads = 8;
        call.group = Divisor::of(4);
        call.key_dim = call.value_dim = 128;
        call.scale = 1;
        call.lengths.q_indptr = {q_indptr_.data(), 1};
        call.lengths.kv_lens = {kv_lens_.data(), 1};
        call.lengths.batch = static_cast<int32_t>(requests.size());
        call.lengths.total_tokens = q_indptr_.back();
        call.lengths.max_q_len = call.lengths.max_kv_len = kMaxLength;
        KernelSet kernels({"test"}, {table_.data(), table_.size()}, kCpuRules);
        kernels.registered = registered;
        plan_.make(call, kernels, nullptr, threads);
        return plan_;
    }

    static const RequestPlan &of_request(const Plan &plan, int32_t index) {
        return *std::find_if(plan.requests.begin(), plan.requests.end(),
                             [&](const RequestPlan &each) { return each.index == index; });
    }

    void SetUp() override {
        call.window_left = kNoWindow;
        call.paged = 1;
        call.k.stride[3] = 128;
        call.k.stride[1] = 1024;
    }

    Kernel own_kernel(bool packs, int32_t rows) const {
        Kernel own = packs ? wide_ : narrow_;
        own.name = "own";
        own.rows = rows;
        return own;
    }

    AttentionCall call{};
    std::vector<const Kernel *> registered;

private:
    const CpuAttentionCode in_place_ = code(false), packing_ = code(true);
    const Kernel narrow_{
        "narrow", "test", nullptr, {},        KernelKind::attention, HALATION_BF16, 512, 512, 0,
        4,        32,     ~0U,     &in_place_};
    const Kernel wide_{"wide", "test", nullptr, {},       KernelKind::attention, HALATION_BF16, 512, 512, 0,
                       24,     64,     ~0U,     &packing_};
    const std::array<const Kernel *, 2> table_{&narrow_, &wide_};
    std::vector<int32_t> q_indptr_, kv_lens_;
    Plan plan_;
};

TEST_F(Planning, TasksCoverEveryRowAndHeadOnce) {
    const Plan &made = plan({{1, 50000}, {0, 9}, {700, 900}, {3, 0}, {20, 30000}}, 16);
    std::set<std::tuple<int32_t, int32_t, int32_t, int32_t>> seen;
    for (const Task &task : made.tasks) {
        ASSERT_TRUE(task.band >= 0 && task.band < task.plan->bands && task.run < task.plan->runs &&
                    task.piece < task.plan->pieces);
        seen.emplace(task.plan->index, task.band, task.run, task.piece);
    }
    EXPECT_EQ(seen.size(), made.tasks.size());
    int64_t wanted = 0;
    for (const RequestPlan &each : made.requests) wanted += each.tasks();
    EXPECT_EQ(static_cast<int64_t>(seen.size()), wanted);
    ASSERT_EQ(made.requests.size(), 4U);
    for (const RequestPlan &each : made.requests) {
        EXPECT_EQ(each.bands, divide_up(each.request.q_len * 4, each.band_rows));
        EXPECT_EQ(each.runs, divide_up(8, each.run_heads));
        EXPECT_EQ(each.band_rows % each.kernel->rows, 0);
    }
}

TEST_F(Planning, EachRequestGetsItsOwnTile) {
    const Plan &made = plan({{1, 1000}, {512, 1000}}, 4);
    EXPECT_STREQ(of_request(made, 0).kernel->name, "narrow");
    EXPECT_STREQ(of_request(made, 1).kernel->name, "wide");
}

TEST_F(Planning, AProgramsKernelTakesOverItsOwnKindWhateverItsHeight) {
    for (const bool packs : {false, true})
        for (const int32_t rows : {8, 16, 48}) {
            const Kernel own = own_kernel(packs, rows);
            registered = {&own};
            const Plan &made = plan({{1, 1000}, {512, 1000}}, 4);
            EXPECT_STREQ(of_request(made, 0).kernel->name, packs ? "narrow" : "own") << rows;
            EXPECT_STREQ(of_request(made, 1).kernel->name, packs ? "own" : "wide") << rows;
        }
}

TEST_F(Planning, AShortDecodeWakesNoThread) { EXPECT_EQ(plan({{1, 64}}, 64).threads, 1); }

TEST_F(Planning, ALongDecodeIsSplitOverAllThreadsAndStillReadsWholePages) {
    const Plan &made = plan({{1, 32768}}, 16);
    EXPECT_EQ(made.threads, 16);
    EXPECT_GE(made.requests[0].pieces, 16);
    EXPECT_EQ(made.requests[0].run_heads, 8);
}

TEST_F(Planning, HeadsAreReadTogetherUnlessEachIsOneLongRun) {
    std::swap(call.k.stride[3], call.k.stride[1]);
    EXPECT_EQ(plan({{1, 32768}}, 1).requests[0].run_heads, 8);
    call.paged = 0;
    EXPECT_EQ(plan({{1, 32768}}, 1).requests[0].run_heads, 1);
}

TEST_F(Planning, TheLastTasksOfASplitDecodeAreShort) {
    for (const std::vector<Sizes> &batch :
         {std::vector<Sizes>{{1, 32768}}, std::vector<Sizes>(16, {1, 4096})}) {
        const Plan &made = plan(batch, 16);
        const auto share_of_call = [&](const Task &task) {
            return (task.plan->start_of(task.piece + 1) - task.plan->start_of(task.piece)) /
                   static_cast<double>(batch.size());
        };
        EXPECT_LT(share_of_call(made.tasks.front()), 1.0 / 16 / 2);
        EXPECT_LT(share_of_call(made.tasks.back()), 1.0 / 16 / 8);
        EXPECT_TRUE(std::is_sorted(
            made.tasks.rbegin(), made.tasks.rend(),
            [&](const Task &one, const Task &other) { return share_of_call(one) < share_of_call(other); }));
        EXPECT_EQ(made.requests[0].start_of(0), 0);
        EXPECT_EQ(made.requests[0].start_of(made.requests[0].pieces), 1);
    }
}

TEST_F(Planning, PiecesAreEvenWhenEachThreadGetsFew) {
    const Plan &made = plan({{1, 2048}}, 16);
    ASSERT_GT(made.requests[0].pieces, 1);
    ASSERT_LE(made.tasks.size(), 2U * made.threads);
    EXPECT_EQ(made.tasks.front().cost, made.tasks.back().cost);
}

TEST_F(Planning, AWindowCostsItsWidthAndNotTheLength) {
    call.window_left = 63;
    EXPECT_EQ(plan({{1, 1 << 20}}, 64).threads, 1);
}

TEST_F(Planning, MemoryForSplitsDoesNotFollowTheLengths) {
    for (const int32_t tokens : {1, 16, 300, 100000})
        for (const int32_t keys : {100000, 100000000})
            EXPECT_LE(plan({{tokens, keys}}, 16).partial_floats * 4, 16 << 20) << tokens << " by " << keys;
}

TEST_F(Planning, InvariantSplitsDependOnTheRequestAlone) {
    call.batch_invariant = 1;
    for (const Sizes &sizes : {Sizes{1, 9000}, Sizes{30, 9000}, Sizes{200, 9000}}) {
        const RequestPlan alone = plan({sizes}, 1).requests[0];
        for (const RequestPlan &other :
             {RequestPlan(plan({sizes}, 200).requests[0]), of_request(plan({sizes, {900, 70000}}, 7), 0)}) {
            EXPECT_EQ(other.pieces, alone.pieces);
            EXPECT_EQ(other.start_of(1), alone.start_of(1));
            EXPECT_TRUE(alone.pieces == 1 || other.band_rows == alone.band_rows);
        }
    }
}

}  // namespace
}  // namespace halation::internal
