// Reads an AMDGPU code object: its metadata note, and each kernel's machine code.
#pragma once
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace halation::tests {

struct CodeObject {
    struct Argument {
        std::string kind;  // "by_value", or "hidden_..." for those that the runtime fills
        size_t offset, bytes;
    };
    struct Kernel {
        std::vector<Argument> arguments;
        int vector_registers, scalar_registers;  // the first includes the accumulation registers
        int spilled_vectors, spilled_scalars, scratch_bytes;
        int static_shared_bytes, most_threads, warp_size;
        std::vector<uint32_t> code;
    };

    // Throws std::runtime_error if it is not a code object. An image holds its own size.
    explicit CodeObject(const void *image);

    int version;
    std::string target;  // such as "gfx942", with any features that it insists on
    std::map<std::string, Kernel> kernels;
};

}  // namespace halation::tests
