// Halide's arithmetic where it is not C++'s, for every target. primitives.h includes it.
#pragma once

namespace halation::tile {

template <class To, class From>
TILE_DEVICE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

template <class T>
TILE_DEVICE T minimum(T a, T b) {
    return a < b ? a : b;
}
template <class T>
TILE_DEVICE T maximum(T a, T b) {
    return a > b ? a : b;
}
TILE_DEVICE float minimum(float a, float b) { return float_minimum(a, b); }
TILE_DEVICE float maximum(float a, float b) { return float_maximum(a, b); }

// Halide's division by a positive number rounds down. A divisor may bring its own faster `divide`.
TILE_DEVICE int32_t divide_natural(int32_t x, int32_t by) { return int32_t(uint32_t(x) / uint32_t(by)); }
template <class Divisor>
TILE_DEVICE auto divide_natural(int32_t x, const Divisor &by) -> decltype(by.divide(x)) {
    return by.divide(x);
}
template <class Divisor>
TILE_DEVICE int32_t modulo_natural(int32_t x, const Divisor &by) {
    return x - divide_natural(x, by) * int32_t(by);
}
template <class Divisor>
TILE_DEVICE int32_t divide_down(int32_t x, const Divisor &by) {
    const int32_t sign = x >> 31;
    return divide_natural(x ^ sign, by) ^ sign;
}
template <class Divisor>
TILE_DEVICE int32_t modulo(int32_t x, const Divisor &by) {
    return x - divide_down(x, by) * int32_t(by);
}

// By any integer: the remainder is never negative, and dividing by 0 gives 0.
template <class T>
TILE_DEVICE T euclidean_modulo(T x, T by) {
    if (by == 0 || (by < 0 && by + 1 == 0)) return 0;
    const T rest = x % by;
    return rest >= 0 ? rest : by > 0 ? T(rest + by) : T(rest - by);
}
template <class T>
TILE_DEVICE T euclidean_divide(T x, T by) {
    if (by == 0) return 0;
    if (by < 0 && by + 1 == 0) return T(0 - uint64_t(x));
    return x % by >= 0 ? T(x / by) : by > 0 ? T(x / by - 1) : T(x / by + 1);
}

template <class T>
TILE_DEVICE T truncating_divide(T x, T by) {
    return T(x / by);
}

// These three take an unsigned type.
template <class T>
TILE_DEVICE T count_ones(T x) {
    return T(__builtin_popcountll(x));
}
template <class T>
TILE_DEVICE T count_trailing_zeros(T x) {
    return count_ones(T(~x & (x - 1)));
}
template <class T>
TILE_DEVICE T count_leading_zeros(T x) {
    TILE_UNROLL
    for (uint32_t by = 1; by < 8 * sizeof(T); by *= 2) x |= x >> by;
    return count_ones(T(~x));
}

// The rest take a float or a double.
template <class T>
TILE_DEVICE T magnitude(T x) {
    return x <= 0 ? 0 - x : x;
}
template <class T>
TILE_DEVICE T round_down(T x) {
    return round_even(x) > x ? round_even(x) - 1 : round_even(x);
}
template <class T>
TILE_DEVICE T round_up(T x) {
    return -round_down(-x);
}
template <class T>
TILE_DEVICE T round_toward_zero(T x) {
    return x < 0 ? round_up(x) : round_down(x);
}
template <class T>
TILE_DEVICE bool is_nan(T x) {
    return x != x;  // NOLINT(misc-redundant-expression)
}
template <class T>
TILE_DEVICE bool is_finite(T x) {
    return magnitude(x) < T(bit_cast<float>(0x7F800000U));
}
template <class T>
TILE_DEVICE bool is_infinite(T x) {
    return !is_finite(x) && !is_nan(x);
}

// Rounded once.
TILE_DEVICE float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

}  // namespace halation::tile
