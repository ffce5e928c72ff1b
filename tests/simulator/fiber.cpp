#include "tests/simulator/fiber.h"

#include <sys/mman.h>

#include <vector>

#include "runtime/error.h"

namespace halation::simulator {
namespace {

constexpr size_t kStackBytes = size_t{256} << 10, kGuardBytes = size_t{64} << 10;

char *stack_number(size_t number) {
    static std::vector<char *> stacks;
    while (stacks.size() <= number) {
        void *memory = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED || mprotect(memory, kGuardBytes, PROT_NONE) != 0)
            internal::fail(HALATION_OUT_OF_MEMORY, "the simulator has no room for another lane's stack");
        stacks.push_back(static_cast<char *>(memory) + kGuardBytes);
    }
    return stacks[number];
}

// Lanes use the same depths of their stacks, so equal tops would all fall in the same cache sets.
size_t usable_bytes(size_t number) { return kStackBytes - number % 64 * 1088; }

}  // namespace

#if defined(__x86_64__)

asm(R"(
    .pushsection .text
    .globl halation_switch_stacks
    .hidden halation_switch_stacks
    .type halation_switch_stacks, @function
halation_switch_stacks:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    ret
    .size halation_switch_stacks, . - halation_switch_stacks
    .popsection
)");

void Fiber::prepare(size_t stack, void (*entry)()) {
    constexpr int kSavedRegisters = 6;
    auto **top = reinterpret_cast<void **>(stack_number(stack) + usable_bytes(stack));
    *--top = nullptr;  // where `entry` would return to
    *--top = reinterpret_cast<void *>(entry);
    for (int n = 0; n < kSavedRegisters; n++) *--top = nullptr;
    stack_pointer_ = top;
}

#else

void Fiber::prepare(size_t stack, void (*entry)()) {
    getcontext(&context_);
    context_.uc_stack.ss_sp = stack_number(stack);
    context_.uc_stack.ss_size = usable_bytes(stack);
    makecontext(&context_, entry, 0);
}

#endif

}  // namespace halation::simulator
