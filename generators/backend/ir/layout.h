// Which thread holds which element of a register tile. A layout is data, one axis at a time, and a thread
// holds every combination of its coordinates along the axes.
//
// Take the 16 x 16 result of two mma.sync instructions, side by side. Lane 5 holds these eight elements:
//
//           column 0 1 2 3 4 5 6 7  8 9 10 11 12 13 14 15
//     row 1        . . a b . . . .  . . c  d  .  .  .  .
//     row 9        . . e f . . . .  . . g  h  .  .  .  .
//
// Write the lane's and the register's numbers in a mixed radix, and each coordinate is a sum of their digits:
//
//     column = lane % 4 * 2  +  r0 % 2  +  r0 / 2 % 2 * 8     so d, in r0 = 3, is at 2 + 1 + 8
//     row    = lane / 4 % 8  +  r1 % 2 * 8                    and in r1 = 0, at 1 + 0
//
// Each term is a Digit. Threads that differ only in digits that no axis uses hold copies of the same
// elements.
#pragma once
#include <optional>
#include <string>
#include <vector>

namespace halation::tile {

// Adds (index / divisor % count) * stride to a coordinate.
struct Digit {
    int divisor = 1, count = 1, stride = 0;

    int of(int index) const { return index / divisor % count * stride; }
    std::string of(const std::string &index) const;
    // True if both use some of the same bits of their index.
    bool overlaps(const Digit &other) const;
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
    // How many registers, from any multiple of that number on, hold an aligned run of consecutive coordinates
    // in some order. It is a power of two, and no more than `most`.
    int run(int most = 1 << 20) const;
    // True if each thread holds every coordinate, in order.
    bool is_whole() const;
    // True if it lies as the columns of an mma.sync's result do, in whole runs of 32: a quad of lanes holds
    // every 8 in pairs.
    bool is_in_quads() const;
    // The layout of coordinate / unit % count, if that is made of whole digits. In the example above,
    // part(8, 2) of the columns is r0 % 2: the thread holds both halves.
    std::optional<AxisLayout> part(int unit, int count) const;
    // True if it reaches each coordinate below `extent` in exactly one way, and no other.
    bool covers(int extent) const;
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

}  // namespace halation::tile
