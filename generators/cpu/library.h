// Compiles the kernels of one CPU target into assembly, and into C++ that binds each part to its frame.
#pragma once
#include <sstream>

#include "generators/command_line.h"
#include "generators/cpu/parts.h"

namespace halation::cpu {

class Library {
public:
    // Its files go in `folder`.
    explicit Library(std::filesystem::path folder);

    void add(const KernelRequest &request);
    // Writes kernels.s and kernels.cpp.
    void write() const;

private:
    std::string attention_code(const KernelRequest &request, const Halide::Pipeline &fold,
                               const ScheduleContext &context);
    // Compiles the part unless the library has it, and returns the name of the C++ function that runs it.
    std::string include(const Part &part, const Isa &isa, const std::string &frame);

    std::filesystem::path folder_;
    std::set<std::string> included_;
    std::string prefix_;
    std::ostringstream assembly_, thunks_, entries_;
    std::string listing_;  // the lowered parts of the kernel that is being added
};

// The whole of a CPU generator program. Its arguments are `folder=F list=L`, where each line of the file L
// describes a kernel as generator_main expects.
int generate(int argc, char **argv);

}  // namespace halation::cpu
