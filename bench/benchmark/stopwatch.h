// Times calls on one device, and measures that device's ceilings. Methods throw a Failure.
#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "bench/benchmark/problem.h"

namespace halation::benchmarks {

// Median times until these return. The second is what the driver takes for a kernel that does nothing.
struct HostTimes {
    double call = 0, empty_launch = 0;
};

class Stopwatch {
public:
    // Starts the call on one copy of the tensors.
    using Call = std::function<void(int64_t copy)>;

    // `threads` is for a CPU; 0 is as many as the process may use.
    static std::unique_ptr<Stopwatch> on(const support::Target &target, int threads);
    virtual ~Stopwatch() = default;

    virtual void *stream() const = 0;
    virtual void wait() const = 0;
    virtual void copy(void *to, const void *from, size_t bytes) const = 0;

    // The median time of a call, from runs that take about `budget` seconds together.
    virtual double seconds(const Call &call, int64_t copies, double budget) const = 0;
    // The same with an ordinary small kernel before each call, less that kernel's own time. Such a
    // kernel does not let the call start before it ends.
    virtual double seconds_in_layer(const Call &call, int64_t copies, double budget) const = 0;
    // Only where a call returns before its work is done.
    virtual std::optional<HostTimes> host_seconds(const Call &call, int64_t copies) const = 0;

    virtual double read_seconds(const Problem &problem) = 0;
    virtual double peak_flops() = 0;
};

}  // namespace halation::benchmarks
