// Random choices, and random arithmetic whose result no order of evaluation can change.
#pragma once
#include <random>

#include "tests/backend/harness/sketch.h"

namespace halation::tile::tests {

class Dice {
public:
    explicit Dice(uint32_t seed) : random_(seed) {}

    int below(size_t count) { return static_cast<int>(random_() % count); }
    int from(int low, int high) { return low + below(high - low + 1); }
    bool one_in(int count) { return below(count) == 0; }
    template <class T>
    T any(const std::vector<T> &choices) {
        return choices[below(choices.size())];
    }
    template <class T>
    T any(std::initializer_list<T> choices) {
        return any(std::vector<T>(choices));
    }

    // A type that holds every whole number up to `largest` exactly, or rounds it to another.
    Type type_for(int largest);

    // An int32 within [-kSmall, kSmall), made of `depth` levels of operations in random types. A leaf may be
    // a whole number of any type.
    static constexpr int kSmall = 128;
    Expr small_number(int depth, const std::function<Expr()> &leaf);

private:
    std::mt19937 random_;

    Expr integer_operation(const Expr &left, const Expr &right);
    Expr float_operation(const Expr &left, const Expr &right);
};

}  // namespace halation::tile::tests
