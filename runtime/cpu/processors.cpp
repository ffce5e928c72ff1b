#include "runtime/cpu/processors.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string_view>

#include "runtime/cpu/openmp_places.h"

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

std::string_view bytes_of(const ProcessorMask &mask) {
    return {reinterpret_cast<const char *>(mask.data()), sizeof mask};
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

const Processors &current_processors() {
    thread_local Processors known;
    thread_local ProcessorMask known_affinity;
    thread_local pid_t known_process = 0;
    const pid_t process = getpid();
    ProcessorMask affinity{};
    if (sched_getaffinity(process, sizeof affinity, affinity.data()) != 0)
        for (int64_t n = 0; n < sysconf(_SC_NPROCESSORS_ONLN); n++)
            CPU_SET_S(n, sizeof affinity, affinity.data());
    if (process == known_process && bytes_of(affinity) == bytes_of(known_affinity)) return known;

    const std::vector<ProcessorMask> places = openmp_places();
    known.mask = affinity;
    if (!places.empty() && bytes_of(places.front()) == bytes_of(affinity))
        for (const ProcessorMask &place : places)
            CPU_OR_S(sizeof place, known.mask.data(), known.mask.data(), place.data());
    known.digest = std::hash<std::string_view>()(bytes_of(known.mask));
    const int count = CPU_COUNT_S(sizeof known.mask, known.mask.data());
    known.usable = std::max(1, std::min(count, cgroup_quota().value_or(count)));
    known_process = process;
    known_affinity = affinity;
    return known;
}

}  // namespace halation::internal
