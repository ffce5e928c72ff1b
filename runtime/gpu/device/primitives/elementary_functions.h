// The elementary functions of a float or a double, for every target. primitives.h includes it.
//
// AMD's kernels link no device library, so each function is a Taylor series after a reduction of its
// argument. The simulator then runs the same code as the cards.
#pragma once

namespace halation::tile::elementary {

constexpr double kLn2 = 0.6931471805599453, kPi = 3.141592653589793;

template <class T>
TILE_DEVICE T infinity() {
    return bit_cast<float>(0x7F800000U);
}
template <class T>
TILE_DEVICE T not_a_number() {
    return bit_cast<float>(0x7FC00000U);
}
template <class T>
TILE_DEVICE bool has_minus_sign(T x) {
    return bit_cast<int64_t>(double{x}) < 0;
}
template <class T>
TILE_DEVICE T with_sign_of(T sign, T size) {
    return has_minus_sign(sign) ? -size : size;
}

// ---- Series. Each has enough terms for its type over the range that it names. ----

// 1 + x / 3 + x^2 / 5 + ..., for |x| < 0.04. That is atanh(s) / s at x = s^2, and atan(s) / s at x = -s^2.
template <class T>
TILE_DEVICE T odd_reciprocals(T x) {
    T sum = 0;
    TILE_UNROLL
    for (int n = sizeof(T) == 4 ? 4 : 11; n >= 0; n--) sum = sum * x + T(1. / (2 * n + 1));
    return sum;
}

// e^x - 1, for |x| < 0.35.
template <class T>
TILE_DEVICE T small_expm1(T x) {
    T sum = 1;
    TILE_UNROLL
    for (int n = sizeof(T) == 4 ? 7 : 13; n > 1; n--) sum = 1 + sum * x * T(1. / n);
    return sum * x;
}

// cos(x), or with `odd` sin(x), for |x| < pi / 4.
template <class T>
TILE_DEVICE T small_wave(T x, bool odd) {
    T sum = 1;
    TILE_UNROLL
    for (int n = sizeof(T) == 4 ? 10 : 18; n > 0; n -= 2)
        sum = 1 - sum * (x * x) * (odd ? T(1. / (n * (n + 1))) : T(1. / (n * (n - 1))));
    return odd ? sum * x : sum;
}

// ---- Powers and logarithms ----

TILE_DEVICE float exp2(float x) { return fast_exp2(x); }
TILE_DEVICE double exp2(double x) {
    if (is_nan(x)) return x;
    const double held = minimum(maximum(x, -1100.), 1100.), whole = round_even(held);
    const auto two_to = [](int64_t power) { return bit_cast<double>((power + 1023) << 52); };
    // In two steps, since 2^whole may itself be out of range.
    const auto half = int64_t(whole) / 2;
    return (1 + small_expm1((held - whole) * kLn2)) * two_to(half) * two_to(int64_t(whole) - half);
}

// Unlike fast_log2, it keeps its relative accuracy near 1.
template <class T>
TILE_DEVICE T log2(T x) {
    if (!(x > 0) || !is_finite(x)) return x == 0 ? -infinity<T>() : x > 0 ? x : not_a_number<T>();
    constexpr int64_t kRootOfHalf = 0x3FE6A09E667F3BCD;
    const bool tiny = sizeof(T) == 8 && x < 0x1p-1000;
    const auto bits = bit_cast<int64_t>(tiny ? x * 0x1p100 : double{x});
    const int64_t exponent = (bits - kRootOfHalf) >> 52;
    const auto near_one = T(bit_cast<double>(bits - exponent * (int64_t{1} << 52)));
    const T s = (near_one - 1) / (near_one + 1);
    return T(int(exponent) - (tiny ? 100 : 0)) + s * odd_reciprocals(s * s) * T(2 / kLn2);
}

template <class T>
TILE_DEVICE T exp(T x) {
    return exp2(x * T(1 / kLn2));
}
template <class T>
TILE_DEVICE T log(T x) {
    return log2(x) * T(kLn2);
}
template <class T>
TILE_DEVICE T expm1(T x) {
    return magnitude(x) < T(0.35) ? small_expm1(x) : exp(x) - 1;
}
template <class T>
TILE_DEVICE T log1p(T x) {
    const T s = x / (2 + x);
    return magnitude(s) < T(0.19) ? 2 * s * odd_reciprocals(s * s) : log(1 + x);
}
template <class T>
TILE_DEVICE T pow(T x, T y) {
    if (y == 0 || x == 1) return 1;
    const T size = x == -1 ? 1 : exp2(y * log2(magnitude(x)));
    if (!(x < 0)) return size;
    return round_even(y) != y ? not_a_number<T>() : round_even(y / 2) != y / 2 ? -size : size;
}

// ---- Hyperbolic functions ----

template <class T>
TILE_DEVICE T cosh(T x) {
    const T half = exp(magnitude(x) - T(kLn2));
    return half + T(0.25) / half;
}
template <class T>
TILE_DEVICE T sinh(T x) {
    const T rise = expm1(magnitude(x));
    return with_sign_of(x, magnitude(x) > 20 ? cosh(x) : (rise + rise / (rise + 1)) / 2);
}
template <class T>
TILE_DEVICE T tanh(T x) {
    const T fall = expm1(-2 * magnitude(x));
    return with_sign_of(x, (0 - fall) / (fall + 2));
}
template <class T>
TILE_DEVICE T asinh(T x) {
    const T size = magnitude(x);
    return with_sign_of(
        x, size > T(1e9) ? log(size) + T(kLn2) : log1p(size + x * x / (1 + square_root(1 + x * x))));
}
template <class T>
TILE_DEVICE T acosh(T x) {
    if (x < 1) return not_a_number<T>();
    return x > T(1e9) ? log(x) + T(kLn2) : log1p(x - 1 + square_root((x - 1) * (x + 1)));
}
template <class T>
TILE_DEVICE T atanh(T x) {
    return with_sign_of(x, log1p(2 * magnitude(x) / (1 - magnitude(x))) / 2);
}

// ---- Trigonometric functions ----

// cos(x - quarters * pi / 2). The reduction is in doubles, which serves angles of up to 2^30.
template <class T>
TILE_DEVICE T turned_cos(T x, int quarters) {
    constexpr double kHigh = 1.5707963267341256, kLow = 6.077100506506192e-11;  // pi / 2; kHigh has 33 bits
    if (!is_finite(x)) return not_a_number<T>();
    const double turns = round_even(x * (2 / kPi));
    const auto rest = T(minimum(maximum(x - turns * kHigh - turns * kLow, -1.), 1.));
    const int quadrant = (int(turns - 4 * round_even(turns / 4)) - quarters) & 3;
    const T size = small_wave(rest, quadrant % 2 == 1);
    return quadrant == 1 || quadrant == 2 ? -size : size;
}
template <class T>
TILE_DEVICE T cos(T x) {
    return turned_cos(x, 0);
}
template <class T>
TILE_DEVICE T sin(T x) {
    return turned_cos(x, 1);
}
template <class T>
TILE_DEVICE T tan(T x) {
    return sin(x) / cos(x);
}

template <class T>
TILE_DEVICE T atan2(T y, T x) {
    const bool steep = magnitude(y) > magnitude(x);
    T slope = magnitude(x) == magnitude(y) ? T(x != 0) : magnitude(steep ? x / y : y / x);
    // Halving the angle twice brings it into the series' range.
    TILE_UNROLL
    for (int n = 0; n < 2; n++) slope /= 1 + square_root(1 + slope * slope);
    const T from_nearer_axis = 4 * slope * odd_reciprocals(-slope * slope);
    const T angle = steep ? T(kPi / 2) - from_nearer_axis : from_nearer_axis;
    return with_sign_of(y, has_minus_sign(x) ? T(kPi) - angle : angle);
}
template <class T>
TILE_DEVICE T atan(T x) {
    return atan2(x, T(1));
}
template <class T>
TILE_DEVICE T asin(T x) {
    return atan2(x, square_root((1 - x) * (1 + x)));
}
template <class T>
TILE_DEVICE T acos(T x) {
    return atan2(square_root((1 - x) * (1 + x)), x);
}

}  // namespace halation::tile::elementary
