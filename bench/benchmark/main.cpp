// halation_bench: checks and times workloads. docs/benchmarks.md is its manual.
#include <benchmark/benchmark.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <regex>

#include "bench/benchmark/restart.h"
#include "bench/benchmark/table.h"
#include "bench/support/words.h"

namespace {

using namespace halation::benchmarks;
using namespace halation::support;

struct Request {
    std::vector<std::string> command;
    std::vector<std::string> workloads;
    std::string device, kernels;
    Settings settings;
    unsigned timeout = 10;
    size_t first_row = 0;

    bool has_flag(const std::string &flag) const {
        return std::any_of(command.begin(), command.end(),
                           [&](const std::string &word) { return word.rfind(flag, 0) == 0; });
    }
    bool google_selects() const {
        return has_flag("--benchmark_filter") || has_flag("--benchmark_list_tests");
    }
    bool prints_table() const { return !has_flag("--benchmark_format"); }
    // A restart would cut a JSON or CSV report in two.
    bool may_restart() const { return prints_table() && !has_flag("--benchmark_out"); }
};

std::vector<Workload> choose_workloads(const Request &request, const Target &target) {
    std::vector<Workload> chosen;
    for (const std::string &word : request.workloads) {
        const size_t before = chosen.size();
        if (word.find('=') != std::string::npos) {
            for (Workload &workload : parse_workloads(word)) chosen.push_back(std::move(workload));
        } else {
            const std::regex pattern(word);
            for (Workload &workload : listed_workloads())
                if (std::regex_search(workload.name, pattern) || std::regex_search(workload.title, pattern))
                    chosen.push_back(std::move(workload));
        }
        if (chosen.size() == before) refuse("no workload matches ", in_quotes(word));
    }
    if (!request.workloads.empty()) return chosen;
    for (Workload &workload : listed_workloads())
        if (request.google_selects() || (workload.name.front() == 'C') != target.is_gpu())
            chosen.push_back(std::move(workload));
    return chosen;
}

std::vector<Row> choose_rows(const Request &request) {
    const std::vector<Target> targets =
        request.device.empty() && request.google_selects()
            ? Target::available()
            : std::vector{Target::open(request.device.empty() ? "auto" : request.device)};
    std::vector<Row> rows;
    for (const Target &target : targets)
        for (const Workload &workload : choose_workloads(request, target))
            for (const std::string &kernel : request.kernels.empty()
                                                 ? std::vector<std::string>{""}
                                                 : matching_kernels(target, workload, request.kernels))
                rows.push_back({target, workload, kernel});
    if (rows.empty()) refuse("no kernel that matches ", in_quotes(request.kernels), " takes these workloads");
    return rows;
}

void record(benchmark::State &state, const Measurement &m) {
    if (!m.failure.empty()) return state.SkipWithError(m.failure.c_str());
    while (state.KeepRunning()) state.SetIterationTime(m.seconds);
    state.SetLabel(m.kernel);
    state.counters["relative_l2"] = m.error;
    if (m.seconds == 0) return;
    state.counters["GB/s"] = m.bytes / m.seconds / 1e9;
    state.counters["TFLOP/s"] = m.flops / m.seconds / 1e12;
    state.counters["read_ceiling_GB/s"] = m.bytes / m.read_seconds / 1e9;
    state.counters["peak_TFLOP/s"] = m.peak_flops / 1e12;
    state.counters["share_of_ceiling"] = m.share_of_ceiling();
    state.counters["host_us"] = m.host_seconds.value_or(HostTimes{}).call * 1e6;
    state.counters["empty_launch_us"] = m.host_seconds.value_or(HostTimes{}).empty_launch * 1e6;
}

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): Google Benchmark owns what is registered
class Runner {
public:
    explicit Runner(Request request)
        : request_(std::move(request)), rows_(choose_rows(request_)), session_(request_.settings) {
        failed_ = request_.first_row > 0;
        if (failed_ && request_.first_row <= rows_.size())
            headed_ = rows_[request_.first_row - 1].target.name;
    }

    int run_all() {
        if (request_.first_row >= rows_.size()) return 1;
        for (size_t index = request_.first_row; index < rows_.size(); index++) enroll(index);
        Silence silence;
        const size_t count = request_.prints_table() ? benchmark::RunSpecifiedBenchmarks(&silence)
                                                     : benchmark::RunSpecifiedBenchmarks();
        return failed_ || count == 0 ? 1 : 0;
    }

private:
    // Rows print themselves, so that each appears even if the next one ends the process.
    struct Silence : benchmark::BenchmarkReporter {
        bool ReportContext(const Context & /*context*/) override { return true; }
        void ReportRuns(const std::vector<Run> & /*runs*/) override {}
    };

    void enroll(size_t index) {
        const Row &row = rows_[index];
        std::string name = row.name();
        for (const std::string &part : {row.workload.title, row.workload.description, row.kernel})
            if (!part.empty()) name += "/" + part;
        benchmark::RegisterBenchmark(name.c_str(),
                                     [this, index](benchmark::State &state) { record(state, run(index)); })
            ->UseManualTime()
            ->Iterations(1)
            ->Unit(benchmark::kMicrosecond);
    }

    Measurement run(size_t index) {
        const Row &row = rows_[index];
        if (request_.prints_table() && headed_ != row.target.name)
            std::cout << table_heading(row.target, request_.settings.threads) << std::flush;
        headed_ = row.target.name;

        std::vector<std::string> command = request_.command;
        command.push_back(text("--first-row=", index + 1));
        prepare_restart(command);
        Measurement result;
        result.kernel = row.kernel;
        result.failure = text("no answer in ", request_.timeout, " s");
        const bool guarded = row.target.is_gpu() && request_.may_restart();
        const Watchdog watchdog(guarded && !request_.settings.once ? request_.timeout : 0,
                                table_line(row, result));

        result = session_.measure(row);
        if (request_.prints_table()) std::cout << table_line(row, result) << std::flush;
        failed_ |= !result.failure.empty();
        if (!result.failure.empty() && guarded && !session_.device_responds()) restart();
        return result;
    }

    Request request_;
    std::vector<Row> rows_;
    Session session_;
    std::string headed_;  // the device whose heading was printed last
    bool failed_ = false;
};

void describe_flags(CLI::App &app, Request &request) {
    app.add_option("workloads", request.workloads,
                   "Patterns for the codes or titles of listed workloads (P2, 'D[1-4]', llama), or shapes "
                   "(D3,batch=1:8:64 or "
                   "batch=4,q=all,keys=4096,heads=32/8,dim=128,page=16)");
    app.add_option("--device", request.device, "auto, cpu, cuda, hip, cuda:INDEX or hip:INDEX");
    app.add_option("--kernel", request.kernels,
                   "Time every kernel that matches this pattern and takes the workload");
    app.add_option("--threads", request.settings.threads, "CPU threads; 0 is as many as the process may use")
        ->check(CLI::NonNegativeNumber);
    app.add_option("--seconds", request.settings.seconds, "Time spent on each row; 0.1 on a GPU, 1 on a CPU");
    app.add_option("--timeout", request.timeout,
                   "Give up on a GPU row after this many seconds; 0 never does");
    app.add_flag("--layer", request.settings.layer,
                 "Time a GPU call as in a layer: after a small kernel, whose own time is taken off");
    app.add_flag("--once", request.settings.once, "Make one checked call and no timing, for a profiler");
    app.add_option("--first-row", request.first_row)->group("")->take_last();
    app.footer(
        "Google Benchmark's flags work too, such as --benchmark_filter=cuda/P2 and --benchmark_format=json.");
}

// The arguments, last first, as CLI11 takes them. It would read "[PD]" as a list, so such a pattern
// goes in parentheses, where it matches the same.
std::vector<std::string> words_to_parse(int argc, char **argv) {
    std::vector<std::string> words;
    for (int n = argc - 1; n > 0; n--) {
        const std::string word = argv[n];
        const bool bracketed = !word.empty() && word.front() == '[' && word.back() == ']';
        words.push_back(bracketed ? text("(", word, ")") : word);
    }
    return words;
}

int run_program(int argc, char **argv) {
    Request request;
    request.command.assign(argv, argv + argc);
    CLI::App app("Checks and times Halation's kernels.", "halation_bench");
    describe_flags(app, request);
    if (!request.has_flag("--help")) benchmark::Initialize(&argc, argv);
    try {
        app.parse(words_to_parse(argc, argv));
    } catch (const CLI::ParseError &error) {
        return app.exit(error) == 0 ? 0 : 2;
    }
    return Runner(std::move(request)).run_all();
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

}  // namespace

int main(int argc, char **argv) {
    try {
        return run_program(argc, argv);
    } catch (const std::regex_error &error) {
        std::cerr << "halation_bench: a pattern is not a regular expression: " << error.what() << "\n";
        return 2;
    } catch (const Failure &failure) {
        std::cerr << "halation_bench: " << failure.what() << "\n";
        return failure.status() == HALATION_INVALID_ARGUMENT ? 2 : 1;
    } catch (const std::exception &error) {
        std::cerr << "halation_bench: " << error.what() << "\n";
        return 1;
    }
}
