#include "bench/benchmark/stopwatch.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <limits>
#include <map>

#include "bench/ceilings/ceilings.h"

namespace halation::benchmarks {
namespace {

using support::GpuApi;
using support::Target;

double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

int repeats_within(double budget, double seconds_each) {
    return static_cast<int>(std::clamp(budget / std::max(seconds_each, 1e-9), 5.0, 1000.0));
}

std::vector<double> wall_times(const Stopwatch::Call &call, int64_t copies, int count) {
    std::vector<double> times(count);
    for (int n = 0; n < count; n++) {
        const auto start = std::chrono::steady_clock::now();
        call(n % copies);
        times[n] = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    return times;
}

class CpuStopwatch : public Stopwatch {
public:
    CpuStopwatch(const Target &target, int threads)
        : info_(target.info()), threads_(threads > 0 ? threads : info_.processors) {}

    void *stream() const override { return nullptr; }
    void wait() const override {}
    void copy(void *to, const void *from, size_t bytes) const override { std::memcpy(to, from, bytes); }

    double seconds(const Call &call, int64_t copies, double budget) const override {
        const double first = wall_times(call, copies, 1).front();
        return median(wall_times(call, copies, repeats_within(budget, first)));
    }
    // A CPU's calls never overlap.
    double seconds_in_layer(const Call &call, int64_t copies, double budget) const override {
        return seconds(call, copies, budget);
    }
    std::optional<HostTimes> host_seconds(const Call & /*call*/, int64_t /*copies*/) const override {
        return {};
    }

    // Measured again for every row, since a CPU's neighbours come and go.
    double read_seconds(const Problem &problem) override {
        return ceilings::cpu_read_seconds(problem.bytes_to_read(0), problem.workload().cache_bytes(),
                                          threads_);
    }
    double peak_flops() override { return ceilings::cpu_peak_flops(info_.architecture, threads_); }

private:
    halation_device_info info_;
    int threads_;
};

class GpuStopwatch : public Stopwatch {
public:
    explicit GpuStopwatch(const Target &target)
        : api_(target.type, target.index),
          stream_(api_.make_stream()),
          ceilings_(api_, target.info().architecture, target.info().processors),
          activations_(target, kActivationBytes) {}

    void *stream() const override { return stream_.get(); }
    void wait() const override { api_.synchronize(stream()); }
    void copy(void *to, const void *from, size_t bytes) const override {
        api_.copy(to, from, bytes, nullptr);
    }

    double seconds(const Call &call, int64_t copies, double budget) const override {
        constexpr int64_t kLeastCalls = 16;  // spreads the gap between two replays thin
        const int64_t calls = (kLeastCalls + copies - 1) / copies * copies;
        const GpuApi::Handle graph = api_.capture(stream(), [&] {
            for (int64_t n = 0; n < calls; n++) call(n % copies);
        });
        const double warm = replay_times(graph, 2).back();
        return median(replay_times(graph, repeats_within(budget, warm))) / static_cast<double>(calls);
    }

    double seconds_in_layer(const Call &call, int64_t copies, double budget) const override {
        constexpr int64_t kNeighboursAlone = 512;  // a graph of about a millisecond
        const Call neighbour = [&](int64_t) {
            ceilings_.enqueue_read(activations_.data(), kActivationBytes, 0, stream());
        };
        const Call both = [&](int64_t copy) {
            neighbour(copy);
            call(copy);
        };
        const double together = seconds(both, copies, budget);
        return together - seconds(neighbour, kNeighboursAlone, 0.005);
    }

    std::optional<HostTimes> host_seconds(const Call &call, int64_t copies) const override {
        constexpr int kCalls = 50;  // too few to fill the driver's queue
        const auto time = [&](const Call &start) {
            // The first round warms the host's caches, as an engine's earlier layers would.
            wall_times(start, copies, kCalls);
            return median(wall_times(start, copies, kCalls));
        };
        const HostTimes times{time(call),
                              time([&](int64_t) { ceilings_.enqueue_read(nullptr, 0, 0, stream()); })};
        wait();
        return times;
    }

    double read_seconds(const Problem &problem) override {
        const int64_t bytes = problem.workload().cache_bytes();
        const auto [known, is_new] = read_seconds_.try_emplace({bytes, problem.copies()}, kUnknown);
        for (int shape = 0; is_new && shape < ceilings::GpuCeilings::kReadShapes; shape++) {
            const Call read = [&](int64_t copy) {
                ceilings_.enqueue_read(problem.bytes_to_read(copy), bytes, shape, stream());
            };
            known->second = std::min(known->second, seconds(read, problem.copies(), 0.005));
        }
        return known->second;
    }

    double peak_flops() override {
        if (peak_flops_ > 0) return peak_flops_;
        double flops = 0;
        const double time = seconds([&](int64_t) { flops = ceilings_.enqueue_multiply(stream()); }, 1, 0.05);
        return peak_flops_ = flops / time;
    }

private:
    static constexpr double kUnknown = std::numeric_limits<double>::infinity();
    static constexpr size_t kActivationBytes = size_t{16} << 10;

    // All are queued before any is awaited, so the device never waits for the host.
    std::vector<double> replay_times(const GpuApi::Handle &graph, int count) const {
        std::vector<GpuApi::Handle> events{api_.record_event(stream())};
        for (int n = 0; n < count; n++) {
            api_.replay(graph, stream());
            events.push_back(api_.record_event(stream()));
        }
        wait();
        std::vector<double> times(count);
        for (int n = 0; n < count; n++) times[n] = api_.seconds_between(events[n], events[n + 1]);
        return times;
    }

    GpuApi api_;
    GpuApi::Handle stream_;
    ceilings::GpuCeilings ceilings_;
    support::DeviceMemory activations_;  // what the small kernel of a layer reads
    std::map<std::pair<int64_t, int64_t>, double> read_seconds_;
    double peak_flops_ = 0;
};

}  // namespace

std::unique_ptr<Stopwatch> Stopwatch::on(const Target &target, int threads) {
    if (target.is_gpu()) return std::make_unique<GpuStopwatch>(target);
    if (target.type == HALATION_DEVICE_CPU) return std::make_unique<CpuStopwatch>(target, threads);
    support::fail(HALATION_UNSUPPORTED, "a simulated device has no speed to measure");
}

}  // namespace halation::benchmarks
