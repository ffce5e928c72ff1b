// The halation tool: lists devices and kernels, and replays case files.
#include <CLI/CLI.hpp>
#include <iostream>

#include "bench/tool/commands.h"
#include "runtime/error.h"

namespace {

constexpr int kFailed = 1, kRefused = 2;

int run_command(int argc, char **argv) {
    CLI::App app("Attention kernels for LLM inference.", "halation");
    app.set_version_flag("--version", halation_version());
    app.require_subcommand(1);
    const std::string devices = "auto, cpu, cuda, hip, cuda:INDEX, hip:INDEX or sim:ARCH";

    std::string device;
    bool list_kernels = false;
    CLI::App *info = app.add_subcommand("info", "Show the devices that this build can use here");
    info->add_option("--device", device, "Only this one: " + devices);
    info->add_flag("--kernels", list_kernels, "List each device's kernels");

    halation::tool::RunRequest request;
    CLI::App *run = app.add_subcommand("run", "Replay one call from a case file, and write out and lse");
    run->add_option("case", request.input, "A safetensors file")->required();
    run->add_option("-o,--output", request.output, "The safetensors file to write")->required();
    run->add_option("--device", request.device, devices);
    run->add_option("--kernel", request.kernel, "Use this kernel; `info --kernels` lists them");
    run->add_option("--threads", request.threads, "CPU threads; 0 is as many as the process may use");
    run->add_flag("--explain", request.explain, "Print which kernel runs, and why");
    run->footer("Exit status: 0 for success, 2 for refused input, 1 for any other failure.");

    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError &error) {
        return app.exit(error) == 0 ? 0 : kRefused;
    }
    if (info->parsed()) halation::tool::info(device, list_kernels, std::cout);
    if (run->parsed()) halation::tool::run(request, std::cout);
    return 0;
}

}  // namespace

int main(int argc, char **argv) {
    try {
        return run_command(argc, argv);
    } catch (const halation::internal::Failure &failure) {
        std::cerr << "halation: " << failure.what() << "\n";
        const bool refused =
            failure.status() == HALATION_INVALID_ARGUMENT || failure.status() == HALATION_UNSUPPORTED;
        return refused ? kRefused : kFailed;
    } catch (const std::bad_alloc &) {
        std::cerr << "halation: out of memory\n";
    } catch (const std::exception &error) {
        std::cerr << "halation: " << error.what() << "\n";
    }
    return kFailed;
}
