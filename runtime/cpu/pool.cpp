#include "runtime/cpu/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>

#include "runtime/cpu/processors.h"

namespace halation::internal {
namespace {

// Long enough to bridge the gap between two layers' calls, and short enough to yield a shared core.
constexpr std::chrono::microseconds kSpin{100};

// A caller claims an idle helper and offers it a task. It may take the offer back until the helper is busy,
// and it makes the helper idle again once it is done.
enum State : uint32_t { kAbsent, kIdle, kClaimed, kOffered, kBusy, kDone };

struct alignas(128) Helper {
    std::atomic<uint32_t> state{kAbsent};
    std::atomic<uint32_t> sleepers{0};
    halation_task task = nullptr;
    void *closure = nullptr;
    int32_t index = 0;
    Helper *next = nullptr;  // of the same call
    pthread_t thread{};
    size_t mask_digest = 0;  // of the affinity that it was last given

    // A new thread inherits its starter's affinity, which may be one core, and the process's may change.
    void keep_to(const Processors &allowed) {
        if (mask_digest != allowed.digest)
            pthread_setaffinity_np(thread, sizeof allowed.mask, allowed.mask.data());
        mask_digest = allowed.digest;
    }

    bool change(uint32_t from, uint32_t to) { return state.compare_exchange_strong(from, to); }

    void announce(State now) {
        state = now;
        if (sleepers != 0) syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 2, nullptr, nullptr, 0);
    }

    void await(State wanted) {
        const auto deadline = std::chrono::steady_clock::now() + kSpin;
        for (uint32_t spins = 1; state.load(std::memory_order_acquire) != wanted; spins++) {
            if (spins % 64 == 0 && std::chrono::steady_clock::now() > deadline) return sleep_until(wanted);
#if defined(__x86_64__)
            __builtin_ia32_pause();
#else
            __asm__ volatile("yield");
#endif
        }
    }

    void sleep_until(State wanted) {
        sleepers++;
        for (uint32_t seen = state; seen != wanted; seen = state)
            syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
        sleepers--;
    }
};

// Constant-initialized and never destroyed, so helpers may outlive main().
std::array<Helper, kMostThreads - 1> helpers;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

void *serve(void *own) {
    Helper &helper = *static_cast<Helper *>(own);
    pthread_setname_np(pthread_self(), "halation");
    for (;;) {
        helper.await(kOffered);
        if (!helper.change(kOffered, kBusy)) continue;
        helper.task(helper.closure, helper.index);
        helper.announce(kDone);
    }
}

// The child of a fork() has none of the threads.
void forget_helpers() {
    for (Helper &helper : helpers) {
        if (helper.state == kAbsent) continue;
        helper.state = kAbsent;
        helper.sleepers = 0;
    }
}

// NOLINTNEXTLINE(cert-err58-cpp)
const bool survives_fork = pthread_atfork(nullptr, nullptr, forget_helpers) == 0;

bool start(Helper &helper) {
    // The program's signals are for its own threads.
    sigset_t all, before;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    helper.mask_digest = 0;
    const bool started = survives_fork && pthread_create(&helper.thread, nullptr, serve, &helper) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (started)
        pthread_detach(helper.thread);
    else
        helper.state = kAbsent;
    return started;
}

}  // namespace

void run_with_helpers(int32_t count, halation_task task, void *closure) {
    if (count <= 1) return task(closure, 0);
    const Processors &allowed = current_processors();
    Helper *claimed = nullptr;
    int32_t index = 1;
    // Calls that run at once share the threads that the widest of them started.
    for (int32_t n = 0; n < kMostThreads - 1 && index < count; n++) {
        Helper &helper = helpers[n];
        if (n >= count - 1 && helper.state == kAbsent) break;
        if (!helper.change(kIdle, kClaimed) && !(helper.change(kAbsent, kClaimed) && start(helper))) continue;
        helper.keep_to(allowed);
        helper.task = task;
        helper.closure = closure;
        helper.index = index++;
        helper.next = claimed;
        claimed = &helper;
        helper.announce(kOffered);
    }
    task(closure, 0);
    while (claimed != nullptr) {
        Helper &helper = *claimed;
        claimed = helper.next;
        if (helper.change(kOffered, kIdle)) continue;
        helper.await(kDone);
        helper.state = kIdle;
    }
}

}  // namespace halation::internal
