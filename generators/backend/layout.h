// Which thread holds which element of a register tile. A layout is data, one axis at a time: a thread
// holds every combination of its coordinates along the axes.
#pragma once
#include <string>
#include <vector>

namespace halation::tile {

// Adds (index / divisor % count) * stride to a coordinate.
struct Digit {
    int divisor = 1, count = 1, stride = 0;

    int of(int index) const { return index / divisor % count * stride; }
    std::string of(const std::string &index) const;
    bool operator==(const Digit &other) const;
};

// A coordinate is the sum of a digit of the lane, a digit of the warp and digits of the register.
struct AxisLayout {
    Digit lane, warp;
    std::vector<Digit> digits;  // of the register, fastest first

    // Appends a register digit that counts more slowly than the others.
    void repeat(int count, int stride);
    int registers() const;
    int offset(int reg) const;
    std::string offset(const std::string &reg) const;
    // How many registers, from any multiple of that number on, hold consecutive coordinates in some order.
    int run() const;
    bool operator==(const AxisLayout &other) const;
    std::string describe() const;
};

// How an instruction lays out `size` consecutive coordinates of one axis.
struct Fragment {
    Digit lane;
    int registers, register_stride, size;

    // Covers `extent`, which the warps divide. With interleave f, f fragments take alternate coordinates,
    // so that a thread's elements lie closer together in memory.
    AxisLayout cover(int extent, int interleave, int warp_divisor, int warps) const;
    // `factor` fragments as one, whose lanes each hold `factor` times the consecutive coordinates.
    Fragment widened(int factor) const {
        return {{lane.divisor, lane.count, lane.stride * factor},
                registers * factor,
                register_stride,
                size * factor};
    }
};

// A matrix instruction: c[m][n] += a[m][k] * b[n][k], on 16-bit operands.
struct Instruction {
    std::string name;
    int m, n, k;  // the n of wgmma is only its smallest
    Fragment result_m, result_n;
    Fragment operand_outer, operand_k;  // m of a and n of b; k of both
    bool asynchronous = false;          // issued by four warps, with b read straight from shared memory
};

struct Architecture {
    std::string name;
    int warp_size, shared_bytes;  // the most shared memory that one block may have
    std::vector<Instruction> instructions;
    bool is_nvidia;        // has ldmatrix and cache policies, and turns a word into predicates
    bool has_bulk_copies;  // and barriers in shared memory, and movable registers

    // Throws ScheduleError for a name that is not sm_80, sm_90a, gfx90a, gfx942, gfx950 or gfx1100.
    static const Architecture &named(const std::string &name);
    const Instruction *instruction(const std::string &wanted) const;
};

}  // namespace halation::tile
