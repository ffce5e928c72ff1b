// What the generator programs share: their command line, and the files that they write.
#pragma once
#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "generators/schedule.h"

namespace halation {

// One entry of the kernel list, for one target, type and head dimension.
struct KernelRequest {
    std::string name, generator;
    std::map<std::string, std::string> settings;  // the generator's parameters
    std::filesystem::path folder;
    bool dumps = false;  // GPUs: keep the tile IR after every pass

    std::string kind() const;  // the name of its KernelKind
    // The settings, with one more of the schedule's parameters: "name=value".
    std::map<std::string, std::string> with_parameter(const std::string &parameter) const;
};

// Reads `name=N generator=G folder=F [dump=1] setting=value...`, calls `emit`, and returns the exit status.
// Any failure is printed with the kernel's name.
int generator_main(int argc, char **argv, const std::function<void(const KernelRequest &)> &emit);

// Halide warns of each conversion to or from a 16-bit float, and of each stage that is left unscheduled.
// After this it does not, and its errors are std::invalid_argument.
void silence_halide_warnings();

// Leaves a file alone if it already holds the text, so that what depends on it is not rebuilt.
void write_if_changed(const std::filesystem::path &path, const std::string &text);

// The C++ definition of the kernel's entry in the table. `code` is an expression for Kernel::code.
std::string table_entry(const KernelRequest &request, const ScheduleContext &context,
                        const std::string &code);

}  // namespace halation
