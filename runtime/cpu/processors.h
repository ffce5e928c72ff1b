// Where the process may run, and how many threads it may keep busy.
#pragma once
#include <sched.h>

#include <array>
#include <optional>
#include <string>

namespace halation::internal {

// The tightest CPU quota on the process's cgroup and its ancestors, in processors and rounded up. Reads
// versions 1 and 2. `root` is put before /proc and /sys.
std::optional<int> cgroup_quota(const std::string &root = "");

// An affinity mask, for up to 8,192 processors.
using ProcessorMask = std::array<cpu_set_t, 8>;

struct Processors {
    ProcessorMask mask;
    size_t digest;  // of the mask
    int usable;     // the lesser of the mask's count and the quota
};

// Where the process may run now: its main thread's affinity, or if OpenMP has pinned that thread, all of
// OpenMP's places. Valid until this thread asks again. It allocates only when the affinity has changed.
const Processors &current_processors();

}  // namespace halation::internal
