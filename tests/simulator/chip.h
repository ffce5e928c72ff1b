// What differs between the simulated cards.
#pragma once
#include <array>
#include <cstdint>

namespace halation::simulator {

enum class Family { ampere, hopper, cdna2, cdna3, cdna4, rdna3 };

struct Chip {
    const char *architecture;
    Family family;
    int warp_size;
    int shared_bytes_per_cta, shared_bytes_per_processor;
    uint32_t shared_base;  // NVIDIA's driver keeps the first kilobyte

    constexpr bool is_nvidia() const { return family == Family::ampere || family == Family::hopper; }
};

constexpr int kProcessors = 3;
constexpr int kMostResidentCtas = 2;  // on one processor

constexpr std::array<Chip, 6> kChips = {{
    {"sm_80", Family::ampere, 32, 163 << 10, 164 << 10, 1024},
    {"sm_90a", Family::hopper, 32, 227 << 10, 228 << 10, 1024},
    {"gfx90a", Family::cdna2, 64, 64 << 10, 64 << 10, 0},
    {"gfx942", Family::cdna3, 64, 64 << 10, 64 << 10, 0},
    {"gfx950", Family::cdna4, 64, 160 << 10, 160 << 10, 0},
    {"gfx1100", Family::rdna3, 32, 64 << 10, 128 << 10, 0},
}};

}  // namespace halation::simulator
