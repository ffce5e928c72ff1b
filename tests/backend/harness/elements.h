// The elements of a dense buffer of any type, by their number.
#pragma once
#include <Halide.h>

namespace halation::tile::tests {

// Calls `use` with a pointer of the buffer's own type.
template <class Use>
void with_elements(const Halide::Buffer<> &buffer, Use use) {
    const auto try_types = [&](auto... examples) {
        ((buffer.type() == Halide::type_of<decltype(examples)>()
              ? use(static_cast<decltype(examples) *>(buffer.data()))
              : void()),
         ...);
    };
    try_types(bool{}, int8_t{}, uint8_t{}, int16_t{}, uint16_t{}, int32_t{}, uint32_t{}, int64_t{},
              uint64_t{}, Halide::float16_t{}, Halide::bfloat16_t{}, float{}, double{});
}

// An integer wraps around.
inline void set_element(const Halide::Buffer<> &buffer, int index, double value) {
    with_elements(buffer, [&](auto *elements) {
        using Element = std::remove_pointer_t<decltype(elements)>;
        if constexpr (std::is_integral_v<Element>)
            elements[index] = static_cast<Element>(static_cast<int64_t>(value));
        else
            elements[index] = static_cast<Element>(value);
    });
}

// A long double holds every 64-bit integer.
inline long double element(const Halide::Buffer<> &buffer, int index) {
    long double value = 0;
    with_elements(buffer, [&](const auto *elements) {
        if constexpr (std::is_arithmetic_v<std::remove_pointer_t<decltype(elements)>>)
            value = elements[index];
        else
            value = static_cast<double>(elements[index]);
    });
    return value;
}

}  // namespace halation::tile::tests
