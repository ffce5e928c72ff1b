// Where the built-in threads run, and how many there are. This program links OpenMP, and ctest runs it with
// and without OMP_PROC_BIND.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "halation/halation.hpp"
#include "runtime/cpu/pool.h"
#include "runtime/cpu/processors.h"

// The processors that the program started with, however OpenMP has pinned it since.
extern "C" int omp_get_num_procs();

namespace halation::internal {
namespace {

cpu_set_t own_affinity() {
    cpu_set_t mask;
    sched_getaffinity(0, sizeof mask, &mask);
    return mask;
}

// How many processors a helper may run on.
int room_of_helper() {
    std::atomic<int> room{0};
    const halation_task task = [](void *closure, int32_t index) {
        auto &found = *static_cast<std::atomic<int> *>(closure);
        const cpu_set_t mask = own_affinity();
        if (index > 0) found = CPU_COUNT(&mask);
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
        while (found == 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    };
    run_with_helpers(2, task, &room);
    return room;
}

void pin_to_one_processor() {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
}

void expect_every_processor() {
    const int all = omp_get_num_procs();
    EXPECT_EQ(describe_device().processors, std::min(all, cgroup_quota().value_or(all)));
    EXPECT_EQ(room_of_helper(), all);
}

TEST(Affinity, FollowsTheProcess) {
    const cpu_set_t before = own_affinity();
    expect_every_processor();
    pin_to_one_processor();
    EXPECT_EQ(describe_device().processors, 1);
    EXPECT_EQ(room_of_helper(), 1);
    ASSERT_EQ(sched_setaffinity(0, sizeof before, &before), 0);
    expect_every_processor();
}

TEST(Affinity, OfAForkedChildIsItsOwn) {
    expect_every_processor();
    const pid_t child = fork();
    if (child == 0) {
        pin_to_one_processor();
        _exit(describe_device().processors);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(WEXITSTATUS(status), 1);
}

TEST(Affinity, IsNotThatOfAPinnedCaller) {
    std::thread([] {
        const int all = omp_get_num_procs();
        pin_to_one_processor();
        EXPECT_EQ(room_of_helper(), all);
    }).join();
}

TEST(OpenMp, PinningTheMainThreadLeavesUsEveryProcessor) { expect_every_processor(); }

}  // namespace
}  // namespace halation::internal
