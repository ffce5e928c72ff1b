// Stacks that take turns on one thread.
#pragma once
#include <cstddef>

#if !defined(__x86_64__)
#include <ucontext.h>
#endif

namespace halation::simulator {

class Fiber {
public:
    // Makes it start in `entry`, which must not return. Stack number `stack` is kept for the next user.
    void prepare(size_t stack, void (*entry)());
    // Suspends the caller in this fiber. One that was never prepared stands for the calling thread.
    void switch_to(Fiber &next);

private:
#if defined(__x86_64__)
    void *stack_pointer_ = nullptr;
#else
    ucontext_t context_{};
#endif
};

#if defined(__x86_64__)
// swapcontext makes a system call, which costs a hundred times as much as this.
extern "C" void halation_switch_stacks(void **save, void *resume);
inline void Fiber::switch_to(Fiber &next) { halation_switch_stacks(&stack_pointer_, next.stack_pointer_); }
#else
inline void Fiber::switch_to(Fiber &next) { swapcontext(&context_, &next.context_); }
#endif

}  // namespace halation::simulator
