// The lines of a tuning profile. cmake/profile.cmake is its reader, and docs/tuning.md its manual.
#pragma once
#include <map>
#include <string>
#include <vector>

#include "bench/benchmark/workload.h"

namespace halation::tuning {

constexpr const char *kProfileHeader = "halation-profile 1";

using Fields = std::map<std::string, std::string>;

// Of words like name=value. A later value replaces an earlier one.
Fields fields_of(const std::vector<std::string> &words);

// The calls that a line applies to, of those that its kernel takes.
struct Calls {
    int64_t head_dim, group;
    bool prefill;

    const char *phase() const { return prefill ? "prefill" : "decode"; }
    // Refuses a workload that mixes decode and prefill.
    static Calls of(const benchmarks::Workload &workload);
};

// `kernel` has the generator's arguments.
std::string profile_line(const Calls &calls, const Fields &kernel);

// The lines of the profile at `path`, or only a header if there is no such file. Refuses any other file.
std::vector<std::string> read_profile(const std::string &path);
// Removes the lines that apply to the same calls as `line`, on the same target.
void remove_rivals(std::vector<std::string> &profile, const std::string &line);

}  // namespace halation::tuning
