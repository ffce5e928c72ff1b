// The built-in threads. They start when a call first wants them, and a call wakes only those that it uses.
#pragma once
#include <cstdint>

#include "halation/halation.h"

namespace halation::internal {

constexpr int32_t kMostThreads = 1024;

// Runs task(closure, 0) here, and task(closure, n) for n in [1, count) on those threads that are free and
// start in time. So the tasks must share their work through a queue that any one of them can empty.
// They may not throw. Safe from many threads at once, and in the child of a fork().
void run_with_helpers(int32_t count, halation_task task, void *closure);

}  // namespace halation::internal
