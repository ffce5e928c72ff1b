// Keeps a struct that all the lanes of a warp know in one register: lane n has word n.
#pragma once
#include "runtime/gpu/device/primitives.h"

namespace halation::tile {

template <class T>
constexpr int kWordsOf = sizeof(T) / 4;

// All lanes of a warp call each method, with the same arguments.
class Parking {
public:
    TILE_DEVICE explicit Parking(uint32_t word = 0) : word_(word) {}

    TILE_DEVICE uint32_t word() const { return word_; }

    template <class T>
    TILE_DEVICE void put(const T &value, int first_lane = 0) {
        const auto words = bit_cast<Words<T>>(value);
        TILE_UNROLL
        for (int n = 0; n < kWordsOf<T>; n++) word_ = write_lane(word_, first_lane + n, words.at[n]);
    }

    // The value that starts in lane 0.
    template <class T>
    TILE_DEVICE T get() const {
        Words<T> words;
        TILE_UNROLL
        for (int n = 0; n < kWordsOf<T>; n++) words.at[n] = read_lane(word_, n);
        return bit_cast<T>(words);
    }

private:
    template <class T>
    struct Words {
        static_assert(kWordsOf<T> <= 32);
        uint32_t at[kWordsOf<T>];
    };
    uint32_t word_;
};

}  // namespace halation::tile
