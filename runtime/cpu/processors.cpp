#include "runtime/cpu/processors.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>

namespace halation::internal {
namespace {

constexpr int64_t kMostProcessors = 1 << 16;

// "max" and -1 mean that there is no quota.
std::optional<int> quota_in(const std::string &folder, bool unified) {
    int64_t quota = 0, period = 0;
    if (unified) {
        std::ifstream(folder + "/cpu.max") >> quota >> period;
    } else {
        std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
        std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) return std::nullopt;
    return static_cast<int>(std::min((quota - 1) / period + 1, kMostProcessors));
}

}  // namespace

std::optional<int> cgroup_quota(const std::string &root) {
    std::optional<int> tightest;
    std::ifstream groups(root + "/proc/self/cgroup");
    for (std::string number, controllers, path;
         std::getline(std::getline(std::getline(groups, number, ':'), controllers, ':'), path);) {
        const bool unified = controllers.empty();
        if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
        const std::string mount = root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
        // A container may see only the end of the path, mounted as the root.
        for (size_t length = path.size(); length != std::string::npos; length = path.rfind('/')) {
            path.resize(length);
            if (const auto quota = quota_in(mount + path, unified))
                tightest = std::min(*quota, tightest.value_or(*quota));
        }
    }
    return tightest;
}

int usable_processors() {
    std::array<cpu_set_t, 8> allowed{};
    const int count = sched_getaffinity(getpid(), sizeof allowed, allowed.data()) == 0
                          ? CPU_COUNT_S(sizeof allowed, allowed.data())
                          : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
    return std::max(1, std::min(count, cgroup_quota().value_or(count)));
}

}  // namespace halation::internal
