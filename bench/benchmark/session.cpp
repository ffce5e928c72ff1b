#include "bench/benchmark/session.h"

#include <regex>

namespace halation::benchmarks {

using namespace support;

std::vector<std::string> matching_kernels(const Target &target, const Workload &workload,
                                          const std::string &pattern) {
    const std::regex wanted(pattern);
    const Problem problem(workload, target);
    const halation_attention_args args = problem.args(0);
    const halation_select_args selection = workload.top_k > 0 ? problem.selection(0) : halation_select_args{};
    halation_context context = target.context();
    std::vector<std::string> kernels;
    for (const std::string &kernel : target.kernel_names()) {
        size_t bytes = 0;
        context.kernel = kernel.c_str();
        if (std::regex_search(kernel, wanted) &&
            (workload.top_k > 0 ? halation_select_workspace(&selection, &context, &bytes)
                                : halation_attention_workspace(&args, &context, &bytes)) == HALATION_OK)
            kernels.push_back(kernel);
    }
    return kernels;
}

void Session::prepare(const Row &row) {
    if (row.target.name != device_name_) {
        problem_.reset();
        stopwatch_ = Stopwatch::on(row.target, settings_.threads);
        device_name_ = row.target.name;
    }
    if (problem_ && problem_->workload().description == row.workload.description) return;
    problem_.reset();
    auto problem = std::make_unique<Problem>(row.workload, row.target);
    problem->materialize(
        [&](void *to, const void *from, size_t bytes) { stopwatch_->copy(to, from, bytes); });
    problem_ = std::move(problem);
}

void Session::run(const Row &row, Measurement &result) {
    prepare(row);
    halation_context context = row.target.context();
    context.stream = stopwatch_->stream();
    context.threads = settings_.threads;
    context.kernel = row.kernel.empty() ? nullptr : row.kernel.c_str();
    std::vector<halation_attention_args> copies(problem_->copies());
    for (int64_t copy = 0; copy < problem_->copies(); copy++) copies[copy] = problem_->args(copy);
    std::vector<halation_select_args> selections;
    for (int64_t copy = 0; row.workload.top_k > 0 && copy < problem_->copies(); copy++)
        selections.push_back(problem_->selection(copy));
    const DeviceMemory workspace = selections.empty() ? attach_workspace(row.target, copies[0], context)
                                                      : attach_workspace(row.target, selections[0], context);
    if (selections.empty()) result.kernel = explain(copies[0], context).kernel;
    const Stopwatch::Call call = [&](int64_t copy) {
        check(selections.empty() ? attend(copies[copy], context)
                                 : halation_select_keys(&selections[copy], &context));
    };

    problem_->spoil_results();
    call(0);
    stopwatch_->wait();
    result.error = problem_->check_results();
    if (settings_.once) return;

    problem_->spoil_results();
    const double budget = settings_.seconds.value_or(row.target.is_gpu() ? 0.1 : 1.0);
    result.seconds = settings_.layer ? stopwatch_->seconds_in_layer(call, problem_->copies(), budget)
                                     : stopwatch_->seconds(call, problem_->copies(), budget);
    problem_->check_results();  // calls that follow each other closely must be right too
    if (!settings_.ceilings) return;
    result.host_seconds = stopwatch_->host_seconds(call, problem_->copies());
    result.read_seconds = stopwatch_->read_seconds(*problem_);
    result.peak_flops = stopwatch_->peak_flops();
    result.bytes = static_cast<double>(row.workload.cache_bytes());
    result.flops = row.workload.flops();
}

Measurement Session::measure(const Row &row) {
    Measurement result;
    result.kernel = row.kernel;
    try {
        run(row, result);
    } catch (const std::exception &error) {
        result.failure = error.what();
    }
    return result;
}

bool Session::device_responds() const {
    try {
        if (stopwatch_) stopwatch_->wait();
        return true;
    } catch (const Failure &) {
        return false;
    }
}

}  // namespace halation::benchmarks
