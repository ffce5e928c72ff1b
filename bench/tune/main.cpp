// halation_tune: checks and times the candidates that were built into it, and writes a tuning profile.
#include <CLI/CLI.hpp>
#include <iomanip>
#include <iostream>

#include "bench/benchmark/session.h"
#include "bench/support/words.h"
#include "bench/tune/profile.h"
#include "bench/tune/text_file.h"

namespace halation::tuning {

// One shape on each line. The build generates this function.
const char *planned_shapes();

namespace {

using benchmarks::Workload;
using internal::text;
using internal::TunedKernel;

// The quickest of the first heat meet the usual kernel again, in turns, since a machine's speed drifts.
constexpr size_t kFinalists = 3;
constexpr int kFirstRounds = 3, kFinalRounds = 9;

struct Request {
    std::string output = "halation.profile", device;
    benchmarks::Settings settings;
    double least_gain = 1.03;
};

// Shapes that one line of a profile would serve, and the candidates for that line.
struct Contest {
    std::vector<Workload> workloads;
    std::vector<TunedKernel> candidates;
};

struct Entry {
    const TunedKernel *candidate;
    double speed = 1;  // over the usual kernel's: the geometric mean over the shapes
};

std::vector<TunedKernel> candidates_for(const support::Target &target, const Workload &workload) {
    const Calls calls = Calls::of(workload);
    const std::vector<std::string> able = benchmarks::matching_kernels(target, workload, "_tuned_");
    std::vector<TunedKernel> candidates;
    for (const TunedKernel &one : internal::tuned_kernels())
        if (one.key_dim == calls.head_dim && one.group == calls.group && one.prefill == calls.prefill &&
            std::count(able.begin(), able.end(), one.kernel->name) != 0)
            candidates.push_back(one);
    if (candidates.empty())
        support::refuse("no candidate for '", workload.description, "' runs on this ",
                        target.info().architecture,
                        " device; build them with its target in HALATION_TARGETS");
    return candidates;
}

std::vector<Contest> contests_on(const support::Target &target) {
    std::map<std::string, Contest> by_lines;
    for (const std::string &shape : words_of(planned_shapes(), "\n")) {
        for (const Workload &workload : benchmarks::parse_workloads(shape)) {
            const std::vector<TunedKernel> candidates = candidates_for(target, workload);
            std::string lines;
            for (const TunedKernel &one : candidates) lines += one.line;
            by_lines[lines].workloads.push_back(workload);
            by_lines[lines].candidates = candidates;
        }
    }
    std::vector<Contest> contests;
    contests.reserve(by_lines.size());
    for (auto &[lines, contest] : by_lines) contests.push_back(std::move(contest));
    return contests;
}

std::string label_of(const Entry &entry) {
    Fields fields = fields_of(words_of(entry.candidate->line));
    return fields["schedule"] + " d" + fields["dims"] + " " + fields["parameters"];
}

std::string times(double speed) { return text(std::fixed, std::setprecision(2), speed, " x"); }

double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

class Judge {
public:
    Judge(support::Target target, const benchmarks::Settings &settings)
        : target_(std::move(target)), session_(settings) {}

    // Best first. Empty if no candidate gave right results.
    std::vector<Entry> rank(const Contest &contest) {
        std::vector<Entry> entries;
        for (const TunedKernel &candidate : contest.candidates) entries.push_back({&candidate});
        race(contest, entries, kFirstRounds);
        if (entries.size() > kFinalists) entries.erase(entries.begin() + kFinalists, entries.end());
        race(contest, entries, kFinalRounds);
        return entries;
    }

private:
    void race(const Contest &contest, std::vector<Entry> &entries, int rounds) {
        for (Entry &entry : entries) entry.speed = 1;
        for (const Workload &workload : contest.workloads) {
            std::cout << (rounds == kFinalRounds ? "Timing the best again on " : "Timing ")
                      << workload.description << '\n';
            for (size_t n = 0; n < entries.size(); n++) {
                std::cout << "  [" << n + 1 << "/" << entries.size() << "] " << label_of(entries[n]) << ": "
                          << std::flush;
                const double speed = speed_of(workload, *entries[n].candidate, rounds);
                entries[n].speed *= std::pow(speed, 1.0 / static_cast<double>(contest.workloads.size()));
            }
        }
        entries.erase(
            std::remove_if(entries.begin(), entries.end(), [](Entry one) { return one.speed == 0; }),
            entries.end());
        std::stable_sort(entries.begin(), entries.end(),
                         [](Entry one, Entry other) { return one.speed > other.speed; });
    }

    // 0 if its results are wrong.
    double speed_of(const Workload &workload, const TunedKernel &candidate, int rounds) {
        std::vector<double> speeds, seconds;
        for (int round = 0; round < rounds; round++) {
            const benchmarks::Measurement usual = session_.measure({target_, workload, ""});
            if (!usual.failure.empty())
                support::fail(HALATION_DEVICE_ERROR, usual.kernel, ": ", usual.failure);
            const benchmarks::Measurement tried =
                session_.measure({target_, workload, candidate.kernel->name});
            if (!tried.failure.empty()) {
                std::cout << "left out: " << tried.failure << std::endl;
                return 0;
            }
            speeds.push_back(usual.seconds / tried.seconds);
            seconds.push_back(tried.seconds);
        }
        std::cout << times(median(speeds)) << " (" << median(seconds) * 1e6 << " us)" << std::endl;
        return median(speeds);
    }

    support::Target target_;
    benchmarks::Session session_;
};

support::Target target_for(const Request &request) {
    if (!request.device.empty()) return support::Target::open(request.device);
    for (const support::Target &target : support::Target::available())
        for (const std::string &name : target.kernel_names())
            if (name.find("_tuned_") != std::string::npos) return target;
    support::refuse("no device here runs any of the candidates; run this program where it was built for");
}

void tune(Request request) {
    std::vector<std::string> profile = read_profile(request.output);
    write_lines(request.output, profile);  // to fail now, rather than after the timing
    const support::Target target = target_for(request);
    request.settings.seconds = request.settings.seconds.value_or(target.is_gpu() ? 0.02 : 0.1);
    request.settings.ceilings = false;
    Judge judge(target, request.settings);
    std::cout << "Speeds are relative to the usual kernel, on " << target.info().name << '\n';

    for (const Contest &contest : contests_on(target)) {
        const std::vector<Entry> ranked = judge.rank(contest);
        if (ranked.empty()) support::fail(HALATION_DEVICE_ERROR, "no candidate gave right results");
        const Entry &best = ranked.front();
        remove_rivals(profile, best.candidate->line);
        if (best.speed >= request.least_gain) {
            std::cout << "Chose " << label_of(best) << ", at " << times(best.speed) << '\n';
            profile.push_back(
                text(best.candidate->line, "  # ", times(best.speed), " on ", target.info().name));
        } else {
            std::cout << "Kept the usual kernel; the best candidate reached " << times(best.speed) << '\n';
        }
        write_lines(request.output, profile);
    }
    std::cout << "Wrote " << request.output << '\n';
}

}  // namespace
}  // namespace halation::tuning

int main(int argc, char **argv) try {
    halation::tuning::Request request;
    CLI::App app("Checks and times the candidates that ./dev tune built, and writes a profile.",
                 "halation_tune");
    app.add_option("-o,--output", request.output, "The profile to write or update; halation.profile");
    app.add_option("--device", request.device, "cpu, cuda, hip, cuda:INDEX or hip:INDEX");
    app.add_option("--threads", request.settings.threads, "CPU threads; 0 is as many as the process may use")
        ->check(CLI::NonNegativeNumber);
    app.add_option("--seconds", request.settings.seconds,
                   "Time spent on each timing; 0.02 on a GPU, 0.1 on a CPU");
    app.add_option("--least-gain", request.least_gain, "The speed at which a candidate is chosen; 1.03");
    CLI11_PARSE(app, argc, argv);
    halation::tuning::tune(request);
    return 0;
} catch (const std::exception &error) {
    std::cerr << "halation_tune: " << error.what() << '\n';
    return 1;
}
