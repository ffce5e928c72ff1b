// The instruction sets that CPU kernels are compiled for.
#pragma once
#include <Halide.h>

#include <string>

namespace halation::cpu {

struct Isa {
    Halide::Target target;
    int lanes;      // f32 values in a vector
    int registers;  // vector registers
    bool bf16_dot, amx;

    // Throws if no CPU target has this name.
    static Isa named(const std::string &name);
};

}  // namespace halation::cpu
