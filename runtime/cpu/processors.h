// How many threads the process may keep busy.
#pragma once
#include <optional>
#include <string>

namespace halation::internal {

// The tightest CPU quota on the process's cgroup and its ancestors, in processors and rounded up. Reads
// versions 1 and 2. `root` is put before /proc and /sys.
std::optional<int> cgroup_quota(const std::string &root = "");

// The least of the process's affinity and its quota.
int usable_processors();

}  // namespace halation::internal
