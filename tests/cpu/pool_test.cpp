#include "runtime/cpu/pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <thread>

namespace halation::internal {
namespace {

template <class Work>
void run(int32_t count, Work work) {
    run_with_helpers(
        count, [](void *closure, int32_t index) { (*static_cast<Work *>(closure))(index); }, &work);
}

// Each task waits for the others, so this is true only if all of them ran at once.
bool all_meet(int32_t count) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    const uint32_t everyone = (1U << count) - 1;
    std::atomic<uint32_t> arrived{0};
    run(count, [&](int32_t index) {
        arrived += 1U << index;
        while (arrived != everyone && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    });
    return arrived == everyone;
}

ptrdiff_t threads_alive() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST(Pool, EachIndexRunsOnceOnAThreadOfItsOwnAwakeOrAsleep) {
    EXPECT_TRUE(all_meet(5));
    EXPECT_TRUE(all_meet(5));
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    EXPECT_TRUE(all_meet(5));
}

TEST(Pool, LaterCallsStartNoThreads) {
    ASSERT_TRUE(all_meet(4));
    const ptrdiff_t before = threads_alive();
    for (int call = 0; call < 200; call++) run(1 + call % 4, [](int32_t) {});
    EXPECT_LE(threads_alive(), before);
}

TEST(Pool, CallersAtOnceEachGetAllTheirWorkDone) {
    std::atomic<int> wrong{0};
    std::vector<std::thread> callers(4);
    for (std::thread &caller : callers)
        caller = std::thread([&] {
            for (int call = 0; call < 300; call++) {
                std::vector<int> done(64);
                std::atomic<size_t> next{0};
                run(3, [&](int32_t) {
                    for (size_t n = next++; n < done.size(); n = next++) done[n]++;
                });
                if (done != std::vector<int>(64, 1)) wrong++;
            }
        });
    for (std::thread &caller : callers) caller.join();
    EXPECT_EQ(wrong, 0);
}

TEST(Pool, AForkedChildStartsItsOwnThreads) {
#if defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "ThreadSanitizer does not allow threads after fork()";
#endif
    ASSERT_TRUE(all_meet(3));
    const pid_t child = fork();
    if (child == 0) _exit(all_meet(3) ? 0 : 1);
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace halation::internal
