// Pools, concurrent callers and fork().
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <functional>
#include <thread>

#include "tests/runtime/harness/devices.h"

namespace halation::tests {
namespace {

// Enough work for several threads, in split decode and in prefill.
Recipe busy(int64_t seed = 0) { return paged({6000, 150}).queries({1, 150}).with(&Recipe::seed, seed); }

TEST_P(Cpu, RunsOnAnyNumberOfThreads) {
    Call call(target, busy());
    for (const int32_t threads : {1, 2, 3, 16, 1000}) {
        call.reset();
        call.context.threads = threads;
        EXPECT_TRUE(no_fault(call.start_and_judge())) << threads;
    }
}

// With batch_invariant a piece has 1,024 keys, so these lengths give full, ragged and lopsided trees.
TEST_P(Cpu, JoinsAnyNumberOfPiecesInOneOrder) {
    const Recipe recipe = paged({2 << 10, 4 << 10, 5 << 10, 7 << 10, 16 << 10, 17 << 10, 22 << 10});
    Call call(target, recipe.dims(32).with(&Recipe::batch_invariant, true));
    call.context.threads = 1;
    ASSERT_TRUE(no_fault(call.start_and_judge()));
    const auto alone = call.result_bits(6);
    call.reset();
    call.context.threads = 7;
    EXPECT_TRUE(no_fault(call.start_and_judge()));
    EXPECT_TRUE(call.result_bits(6) == alone);
}

struct CallersPool {
    bool concurrent;
    int32_t tasks = 0;

    static void run(void *pool, int32_t count, halation_task task, void *closure) {
        auto &self = *static_cast<CallersPool *>(pool);
        self.tasks += count;
        std::vector<std::thread> threads;
        for (int32_t index = count; index-- > 0;) {
            if (self.concurrent)
                threads.emplace_back(task, closure, index);
            else
                task(closure, index);
        }
        for (std::thread &thread : threads) thread.join();
    }
};

// A pool may run the tasks one after another, backwards, so none may wait for another.
TEST_P(Cpu, UsesTheCallersPool) {
    for (const bool concurrent : {false, true}) {
        CallersPool pool{concurrent};
        Call call(target, busy());
        call.context.parallel_for = CallersPool::run;
        call.context.pool = &pool;
        call.context.threads = 5;
        EXPECT_TRUE(no_fault(call.start_and_judge()));
        EXPECT_GT(pool.tasks, 1);
    }
}

// A pool that steals work may run one call's task while it waits in another call.
TEST_P(Cpu, MayBeCalledFromInsideItsOwnParallelFor) {
    Call outer(target, busy(1)), inner(target, busy(2));
    outer.context.threads = 2;
    outer.context.pool = &inner;
    outer.context.parallel_for = [](void *pool, int32_t count, halation_task task, void *closure) {
        EXPECT_EQ(static_cast<Call *>(pool)->start(), HALATION_OK);
        for (int32_t index = 0; index < count; index++) task(closure, index);
    };
    EXPECT_TRUE(no_fault(outer.start_and_judge()));
    EXPECT_TRUE(no_fault(inner.fault()));
}

TEST_P(Cpu, IgnoresAndKeepsTheCallersRoundingMode) {
    Call call(target, paged({90, 40}).queries({1, 40}));
    std::fesetround(FE_UPWARD);
    const halation_status status = call.start();
    const int after = std::fegetround();
    std::fesetround(FE_TONEAREST);
    EXPECT_EQ(status, HALATION_OK);
    EXPECT_EQ(after, FE_UPWARD);
    EXPECT_TRUE(no_fault(call.fault()));
}

TEST_P(Hardware, ServesSeveralThreadsAtOnce) {
    std::vector<std::thread> threads;
    for (int64_t seed = 0; seed < 4; seed++) {
        threads.emplace_back([this, seed] {
            Call call(target, busy(seed));
            for (int repeat = 0; repeat < 5; repeat++)
                EXPECT_EQ(call.start(), HALATION_OK) << halation_last_error();
            EXPECT_TRUE(no_fault(call.fault()));
        });
    }
    for (std::thread &thread : threads) thread.join();
}

TEST(LastError, BelongsToItsThread) {
    EXPECT_NE(halation_merge_states(nullptr, nullptr), HALATION_OK);
    const std::string own = halation_last_error();
    std::thread([] {
        EXPECT_STREQ(halation_last_error(), "");
        EXPECT_NE(halation_attention_workspace(nullptr, nullptr, nullptr), HALATION_OK);
    }).join();
    EXPECT_EQ(halation_last_error(), own);
}

// False also if the child crashes or hangs.
bool holds_in_child(const std::function<bool()> &condition) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(condition() ? 0 : 1);
    }
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

// The child has none of the pool's threads, and the fork may catch another thread inside a call.
TEST_P(Cpu, WorksAfterFork) {
    Call call(target, busy()), other(target, busy(1));
    call.context.threads = other.context.threads = 3;
#if defined(__SANITIZE_THREAD__)
    // ThreadSanitizer cannot start threads in the child, so there the tasks run one after another.
    call.context.parallel_for = [](void * /*pool*/, int32_t count, halation_task task, void *closure) {
        for (int32_t index = 0; index < count; index++) task(closure, index);
    };
#endif
    ASSERT_TRUE(no_fault(call.start_and_judge()));
    const Bytes bits = call.result_bits(0);
    call.reset();
    std::atomic<bool> stop{false};
    std::thread background([&] {
        while (!stop) EXPECT_EQ(other.start(), HALATION_OK);
    });
    for (int repeat = 0; repeat < 5; repeat++)
        EXPECT_TRUE(
            holds_in_child([&] { return call.start() == HALATION_OK && call.result_bits(0) == bits; }));
    stop = true;
    background.join();
    EXPECT_TRUE(no_fault(call.start_and_judge()));
}

// A GPU's context does not survive a fork.
TEST_P(Card, GivesAStatusAfterFork) {
    Call call(target, paged({40}));
    ASSERT_TRUE(no_fault(call.start_and_judge()));
    EXPECT_TRUE(
        holds_in_child([&] { return call.start() != HALATION_OK && *halation_last_error() != '\0'; }));
    call.reset();
    EXPECT_TRUE(no_fault(call.start_and_judge()));
}

}  // namespace
}  // namespace halation::tests
