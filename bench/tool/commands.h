// The commands of the halation tool. They throw a Failure.
#pragma once
#include <ostream>
#include <string>

namespace halation::tool {

struct RunRequest {
    std::string input, output;
    std::string device = "auto";
    std::string kernel;  // empty: dispatch chooses
    int threads = 0;
    bool explain = false;
};

void run(const RunRequest &request, std::ostream &report);

// An empty `device` means all that are here.
void info(const std::string &device, bool list_kernels, std::ostream &report);

}  // namespace halation::tool
