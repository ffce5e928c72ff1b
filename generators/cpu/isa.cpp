#include "generators/cpu/isa.h"

#include <stdexcept>

namespace halation::cpu {

Isa Isa::named(const std::string &name) {
    const auto target = [](const std::string &machine) {
        return Halide::Target(machine + "-no_asserts-no_bounds_query-no_runtime");
    };
    const std::string avx2 = "x86-64-linux-sse41-avx-avx2-f16c-fma", avx512 = avx2 + "-avx512-avx512_skylake";
    const std::string avx512_bf16 = avx512 + "-avx512_cannonlake-avx512_zen4";
    if (name == "x86_64") return {target("x86-64-linux"), 4, 16, false, false};
    if (name == "avx2") return {target(avx2), 8, 16, false, false};
    if (name == "avx512") return {target(avx512), 16, 32, false, false};
    if (name == "avx512_bf16") return {target(avx512_bf16), 16, 32, true, false};
    if (name == "amx") return {target(avx512_bf16 + "-avx512_sapphirerapids"), 16, 32, true, true};
    if (name == "neon") return {target("arm-64-linux"), 4, 32, false, false};
    if (name == "neon_bf16") return {target("arm-64-linux-arm_dot_prod"), 4, 32, true, false};
    throw std::invalid_argument("no CPU target is named '" + name +
                                "'; there are: x86_64 avx2 avx512 avx512_bf16 amx neon neon_bf16");
}

}  // namespace halation::cpu
