// What emitted kernels are made of. Each target implements the same single instructions; the helpers
// here are built from those and serve every target.
#pragma once
#include <stdint.h>

namespace halation::tile {

struct bf16 {
    uint16_t bits;
};
struct f16 {
    uint16_t bits;
};

struct e4m3 {
    uint8_t bits;
};

// Elements that move in one access.
template <class T, int Count>
struct alignas(sizeof(T) * Count) Vector {
    T at[Count];
};

// Half of each of four e4m3fn, in e4m3fnuz. The bits stay, but -0 becomes 0 and a NaN takes -0's code.
constexpr uint32_t halves_in_fnuz(uint32_t word) {
    const uint32_t sizes = word & 0x7F7F7F7F, signs = word & (sizes + 0x7F7F7F7F) & 0x80808080;
    return (sizes + ((sizes + 0x01010101) >> 7 & 0x01010101)) | signs;
}

}  // namespace halation::tile

#if defined(__CUDACC__)
#include "runtime/gpu/device/primitives/cuda.h"
#elif defined(__HIP__)
#include "runtime/gpu/device/primitives/hip.h"
#else
#include TILE_HOST_PRIMITIVES  // a simulator's
#endif
#include "runtime/gpu/device/primitives/arithmetic.h"
#include "runtime/gpu/device/primitives/elementary_functions.h"

namespace halation::tile {

TILE_DEVICE int lane_index() { return int(uint32_t(thread_index()) % kWarpSize); }
TILE_DEVICE bool all_lanes(bool condition) { return lanes_where(!condition) == 0; }

// How many of a set of lanes come before this one.
TILE_DEVICE int32_t lanes_before(uint64_t lanes) {
    return int32_t(count_ones(lanes & ((uint64_t{1} << lane_index()) - 1)));
}

template <class T, class Move>
TILE_DEVICE T move_words(T value, Move move) {
    if constexpr (sizeof(T) == 4) {
        return bit_cast<T>(move(bit_cast<uint32_t>(value)));
    } else {
        const auto bits = bit_cast<uint64_t>(value);
        const uint64_t low = move(uint32_t(bits));
        return bit_cast<T>(uint64_t{move(uint32_t(bits >> 32))} << 32 | low);
    }
}
// Any value of 4 or 8 bytes, from the given lane.
template <class T>
TILE_DEVICE T from_lane(T value, int lane) {
    return move_words(value, [&](uint32_t word) { return shuffle(word, lane); });
}
// The same from one lane to all, in a way that shows the compiler that they agree. Branches may depend on it.
template <int Lane = 0, class T>
TILE_DEVICE T broadcast(T value) {
    return move_words(value, [](uint32_t word) { return read_lane(word, Lane); });
}
template <class T>
TILE_DEVICE T from_partner(T value, int lane_mask) {
    return bit_cast<T>(shuffle_xor(bit_cast<uint32_t>(value), lane_mask));
}
TILE_DEVICE int warp_index() { return int(uniform(uint32_t(thread_index()) / kWarpSize)); }

// Returns the sum over all lanes, and leaves in `value` the sum over the lanes before this one.
template <class T>
TILE_DEVICE T scan(T &value) {
    T through = value;
    TILE_UNROLL
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
        const T earlier = from_lane(through, (lane_index() - distance) & (kWarpSize - 1));
        if (lane_index() >= distance) through += earlier;
    }
    value = through - value;
    return broadcast<kWarpSize - 1>(through);
}

// Two 16-bit values in one register, the first in the low half.
template <class T>
TILE_DEVICE uint32_t join(T low, T high) {
    return uint32_t{bit_cast<uint16_t>(low)} | uint32_t{bit_cast<uint16_t>(high)} << 16;
}
template <class T>
TILE_DEVICE T half_of(uint32_t pair, int which) {
    return bit_cast<T>(uint16_t(pair >> (16 * which)));
}
TILE_DEVICE uint16_t nibble_of(uint8_t byte, int which) { return uint16_t(byte >> 4 * which & 15); }
// Two of a word's eight, each in a half and times a constant. Those in the high halves of bytes need no
// shift.
TILE_DEVICE uint32_t nibbles_times(uint32_t word, int low, int high, uint32_t factor) {
    const int left_in_place = low % 2 == 1 && factor % 16 == 0 ? 4 : 0;
    if (high == low + 4)
        return (word >> (4 * low - left_in_place) & 0x000F000FU << left_in_place) * (factor >> left_in_place);
    return ((word >> 4 * low & 15) | (word >> 4 * high & 15) << 16) * factor;
}
TILE_DEVICE uint32_t blend(uint32_t mask, uint32_t where_set, uint32_t elsewhere) {
    return (where_set & mask) | (elsewhere & ~mask);
}
template <class T>
TILE_DEVICE T round_to(float x) {
    return half_of<T>(round_pair(T{}, x, 0.F), 0);
}

// Each of a pair times a factor of its own, with one rounding.
template <class To, class From>
TILE_DEVICE uint32_t scale_pair(uint32_t pair, float low, float high) {
    return round_pair(To{}, to_float(half_of<From>(pair, 0)) * low, to_float(half_of<From>(pair, 1)) * high);
}

// One of the constants. Unrolling makes `index` a constant too.
template <int... Values>
TILE_DEVICE int nth_of(int index) {
    constexpr int kValues[] = {Values...};
    return kValues[index];
}

// A bit for each register whose coordinate is below `end`, where runs of Run coordinates start Stride apart.
template <uint32_t Run, uint32_t Stride>
TILE_DEVICE uint32_t bits_before(int32_t end) {
    const uint32_t span = maximum(end, 0), count = span / Stride * Run + minimum(span % Stride, Run);
    return count >= 32 ? ~0U : (1U << count) - 1;
}

// Among each 4 neighbouring lanes, word w of lane l changes places with word l of lane w.
TILE_DEVICE void transpose_quad(Vector<uint32_t, 4> &words) {
    TILE_UNROLL
    for (int bit = 1; bit < 4; bit *= 2) {
        const bool upper = (lane_index() & bit) != 0;
        TILE_UNROLL
        for (int pair = 0; pair < 2; pair++) {
            uint32_t &low = words.at[pair * (3 - bit)], &high = words.at[pair * (3 - bit) + bit];
            const uint32_t received = shuffle_xor(upper ? low : high, bit);
            low = upper ? received : low;
            high = upper ? high : received;
        }
    }
}

// The same by way of 512 bytes of shared memory: store_matrices to the first address, and then load from the
// second.
TILE_DEVICE uint32_t quad_piece(uint32_t quad, uint32_t word) { return quad * 64 + (word ^ quad / 2) * 16; }
TILE_DEVICE uint32_t quad_store_offset(uint32_t lane) { return quad_piece(lane % 8, lane / 8); }
TILE_DEVICE uint32_t quad_load_offset(uint32_t lane) { return quad_piece(lane / 4, lane % 4); }

// Where a byte of a shared tile lies. The tile is cut into panels of Width bytes by Rows rows, and
// the 16-byte pieces of a row are permuted so that a column of them touches every bank. At a Width of
// 128 this is the swizzle that the bulk copy engine and wgmma use.
template <uint32_t Rows, uint32_t Width>
TILE_DEVICE uint32_t swizzled(uint32_t row, uint32_t byte) {
    const uint32_t turn = row / (128 / Width) % (Width / 16);
    // Where a pass over the banks takes two rows, rows that are 4 apart must fall in different halves.
    if (kBankBytes == 256 && Width == 128 && Rows % 2 == 0) row ^= row / 4 % 2;
    return byte / Width * (Rows * Width) + row * Width + (byte % Width ^ turn * 16);
}

// In a panel of 128 bytes, the 8 rows from any multiple of 8 on have 64 pieces. This gives the one that lies
// in the n-th place, as 8 * row + piece.
TILE_DEVICE uint32_t piece_in_place(uint32_t n) {
    const uint32_t row = kBankBytes == 256 ? n / 8 ^ n / 32 : n / 8;
    return 8 * row + (n % 8 ^ row);
}

// A wgmma operand in that swizzle. Groups of 8 rows follow each other.
template <uint32_t Width = 128>
TILE_DEVICE uint64_t matrix_descriptor(uint32_t address, uint32_t panel_bytes) {
    constexpr uint32_t kSwizzle = Width == 128 ? 1 : Width == 64 ? 2 : Width == 32 ? 3 : 0;
    return uint64_t{8 * Width >> 4 | kSwizzle << 30} << 32 |
           ((address & 0x3FFFF) >> 4 | panel_bytes >> 4 << 16);
}
TILE_DEVICE uint64_t advanced(uint64_t descriptor, uint32_t bytes) {
    return (descriptor & 0xFFFFFFFF00000000) | (uint32_t(descriptor) + (bytes >> 4));
}

}  // namespace halation::tile
