#include "tests/simulator/fault.h"
#include "tests/simulator/half.h"
#include "tests/simulator/machine.h"

namespace halation::simulator::instructions {
namespace {

float flushed(float x) { return std::fabs(x) < 0x1p-126F ? std::copysign(0.F, x) : x; }

}  // namespace

float common::float_minimum(float a, float b) { return std::fmin(a, b); }

float common::float_maximum(float a, float b) {
    if (std::isunordered(a, b)) {
        check_not_poison(a);
        check_not_poison(b);
    }
    return std::fmax(a, b);
}

float common::float_abs(float x) { return std::fabs(x); }
float common::round_even(float x) { return std::nearbyint(x); }
double common::round_even(double x) { return std::nearbyint(x); }
float common::square_root(float x) { return std::sqrt(x); }
double common::square_root(double x) { return std::sqrt(x); }
float common::multiply_unfused(float a, float b) { return a * b; }
double common::multiply_unfused(double a, double b) { return a * b; }
float common::divide_exactly(float a, float b) { return a / b; }
float common::fast_exp2(float x) { return x < -126.F ? 0.F : std::exp2(x); }
float common::fast_log2(float x) { return std::log2(flushed(x)); }
float common::reciprocal(float x) { return flushed(1.F / flushed(x)); }

// Cut to 17 bits, so that it is no more exact than a card's.
float hopper::fast_tanh(float x) {
    int exponent = 0;
    const float fraction = std::frexp(std::tanh(x), &exponent);
    return std::ldexp(std::trunc(fraction * 0x1p17F), exponent - 17);
}

uint32_t common::extend_bytes(uint32_t word, int low, int high) {
    const auto extended = [&](int byte) { return uint32_t{uint16_t(int8_t(word >> (8 * byte)))}; };
    return extended(low) | extended(high) << 16;
}

uint32_t common::equal_halves(uint32_t a, uint32_t b) {
    if (((a | b) & 0xFF00FF00) != 0) fault("equal_halves was given a half of 256 or more");
    return ((a ^ b) % 0x10000 == 0 ? 0xFFFF : 0) | ((a ^ b) / 0x10000 == 0 ? 0xFFFF0000 : 0);
}

uint32_t widen_pair(Element from, Element to, uint32_t word, int low, int high) {
    const int half_word = from == Element::e2m1 ? 4 : 2;
    if (high != low + half_word && (low % 2 != 0 || high != low + 1))
        fault("converts parts ", low, " and ", high, " of a word, which are no pair");
    return narrow_pair(to, packed_element(from, &word, low), packed_element(from, &word, high));
}

float widen(Element element, uint16_t bits) { return half_to_float(element, bits); }

uint32_t narrow_pair(Element element, float low, float high) {
    if (std::isunordered(low, high)) {
        check_not_poison(low);
        check_not_poison(high);
    }
    return float_to_half(element, low) | uint32_t{float_to_half(element, high)} << 16;
}

uint32_t multiply_halves(Element element, uint32_t a, uint32_t b) {
    const auto product = [&](int half) {
        return packed_element(element, &a, half) * packed_element(element, &b, half);
    };
    return narrow_pair(element, product(0), product(1));
}

}  // namespace halation::simulator::instructions
