// Checks and times one row after another, keeping a workload's tensors for as long as rows use them.
#pragma once
#include <memory>
#include <optional>
#include <string>

#include "bench/benchmark/stopwatch.h"

namespace halation::benchmarks {

struct Settings {
    int threads = 0;
    std::optional<double> seconds;  // for each row
    bool once = false;              // one checked call, and no timing
    bool layer = false;             // time each call after an ordinary kernel, as in a model
    bool ceilings = true;           // also time the host's part, a pure read and the peak
};

struct Row {
    support::Target target;
    Workload workload;
    std::string kernel;  // empty: dispatch chooses

    std::string name() const { return target.name + "/" + workload.name; }
};

struct Measurement {
    std::string kernel;
    std::string failure;  // empty if the rest is valid
    double error = 0;     // relative L2
    double seconds = 0, read_seconds = 0, peak_flops = 0;
    std::optional<HostTimes> host_seconds;
    double bytes = 0, flops = 0;

    bool is_read_bound() const { return read_seconds > flops / peak_flops; }
    double share_of_ceiling() const {
        return (is_read_bound() ? read_seconds : flops / peak_flops) / seconds;
    }
};

// The kernels whose names match `pattern`, of those that take the workload.
std::vector<std::string> matching_kernels(const support::Target &target, const Workload &workload,
                                          const std::string &pattern);

class Session {
public:
    explicit Session(const Settings &settings) : settings_(settings) {}

    Measurement measure(const Row &row);
    // False after a fault, which ends the use of a GPU in this process.
    bool device_responds() const;

private:
    void prepare(const Row &row);
    void run(const Row &row, Measurement &result);

    Settings settings_;
    std::string device_name_;
    std::unique_ptr<Stopwatch> stopwatch_;
    std::unique_ptr<Problem> problem_;
};

}  // namespace halation::benchmarks
