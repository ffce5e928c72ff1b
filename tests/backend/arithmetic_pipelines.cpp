#include "tests/backend/pipelines.h"

namespace halation::tile::tests {
using namespace Halide;

namespace {

constexpr int kCount = 256;  // of each operand's values

// Row n of the output is the n-th expression of x.
void store_each(Sketch &s, Type type, const std::vector<Expr> &values) {
    const RDom r(0, kCount, "r");
    // Each thread takes one x.
    Func place("place");
    place(x) = x;
    s.tiles.warps = kCount / s.architecture.warp_size;
    s.tiles.spread(place.compute_root(), x, {s.architecture.warp_size, 1, 1, s.tiles.warps});
    const Expr own = clamp(place(r), 0, kCount - 1);
    const Func output = s.output(type, kCount, static_cast<int>(values.size()));
    for (size_t row = 0; row < values.size(); row++)
        output(r, static_cast<int>(row)) = Internal::graph_substitute(x.name(), own, cast(type, values[row]));
    s.tiles.divide_exactly(output);
}

Expr operand(Sketch &s, Type type, int low, int high, double unit = 1) {
    return s.input(type, kCount, 1, low, high, unit)(x, 0);
}

Definition integers(Type type) {
    return [type](Sketch &s) {
        // Only signed types of 32 bits or more may not overflow.
        const bool wraps = type.is_uint() || type.bits() < 32;
        const int most = wraps ? INT32_MAX : 30000;
        const Expr a = operand(s, type, -most, most), b = operand(s, type, -most, most),
                   small = operand(s, type, -3, 3);
        const Expr by = operand(s, type.with_code(Type::UInt), 0, 7),
                   either_way = operand(s, type.with_code(Type::Int), -7, 7);
        const Expr odd = small * small * 2 + 3;
        std::vector<Expr> values{a + b,
                                 a - b,
                                 a * b,
                                 a / b,
                                 a % b,
                                 a / small,
                                 a % small,
                                 a / 7,
                                 a % 7,
                                 min(a, b),
                                 max(a, b),
                                 type.is_int() ? abs(a) : a,
                                 absd(a, b),
                                 a & b,
                                 a | b,
                                 a ^ b,
                                 ~a,
                                 a << by,
                                 a >> by,
                                 a << either_way,
                                 a >> either_way,
                                 a < b,
                                 small == 0,
                                 a >= b || small > 1,
                                 popcount(a),
                                 count_leading_zeros(a),
                                 count_trailing_zeros(a),
                                 count_leading_zeros(small),
                                 count_trailing_zeros(small),
                                 div_round_to_zero(a, cast(type, odd)),
                                 mod_round_to_zero(a, cast(type, odd)),
                                 saturating_add(a, b),
                                 saturating_sub(a, b),
                                 saturating_cast<int8_t>(a),
                                 saturating_cast<uint16_t>(a),
                                 halving_add(a, b),
                                 rounding_halving_add(a, b),
                                 halving_sub(a, b),
                                 rounding_shift_right(a, by),
                                 cast<int8_t>(a),
                                 cast<bool>(a),
                                 select(small > 0, a, type.min()),
                                 select(small > 0, a, type.max()),
                                 mux(cast<int>(by) % 3, {a, b, small})};
        if (type.bits() < 64)
            values.insert(values.end(), {widening_mul(a, b) >> by, widening_add(a, b) / 3,
                                         mul_shift_right(a, b, 9), lerp(a, b, cast<uint8_t>(small))});
        store_each(s, type, values);
    };
}

// These round once or not at all, and so must give the same bits.
Definition exact_floats(Type type) {
    return [type](Sketch &s) {
        const Expr a = operand(s, type, -200, 200, 0.25), b = operand(s, type, 1, 100, 0.125);
        const Type wide = Float(std::max(type.bits(), 32));
        const Expr whole = operand(s, type, 1, 12),
                   special = strict_float(operand(s, wide, -1, 1) / operand(s, wide, 0, 1));
        store_each(s, type,
                   {a + b,
                    a - b,
                    a * b,
                    a / b,
                    min(a, b),
                    max(a, b),
                    max(a, cast(type, 0)),
                    abs(a),
                    a < b,
                    a == floor(a),
                    a >= b,
                    floor(a),
                    ceil(a),
                    round(a),
                    trunc(a),
                    sqrt(cast<float>(b)),
                    floor(cast<float>(a * 4) / whole),
                    cast<float>(a) % whole,
                    cast<int8_t>(a),
                    saturating_cast<uint8_t>(cast<float>(a) * 9),
                    cast(BFloat(16), cast<float>(a) * b),
                    strict_float(cast<float>(a) * 0.1F + b),
                    select(a > 0, Expr(0.1), 0),
                    is_nan(special),
                    is_inf(special),
                    is_finite(special)});
    };
}

Definition functions(Type type, double tolerance) {
    return [=](Sketch &s) {
        const Expr any = operand(s, type, -8000, 8000, 0.001), unit = operand(s, type, -990, 990, 0.001),
                   positive = operand(s, type, 1, 9000, 0.003), whole = operand(s, type, -4, 4),
                   far = operand(s, type, -60000, 60000), tiny = operand(s, type, -900, 900, 1e-6);
        const Expr thousand = cast(type, 1000);
        store_each(s, type,
                   {exp(any), log(positive), pow(positive, unit), pow(any, whole), sin(any), cos(any),
                    sin(far), cos(far), tan(unit), asin(unit), acos(unit), atan(any), atan(far),
                    atan2(any, unit), atan2(whole, whole - 1), sinh(any), cosh(any), tanh(any), tanh(far),
                    asinh(any), asinh(far), acosh(positive + 1), atanh(unit),
                    // Near 0 the error must be small beside the result.
                    sin(tiny) * thousand, sinh(tiny) * thousand, tanh(tiny) * thousand,
                    asinh(tiny) * thousand, atanh(tiny) * thousand, atan(tiny) * thousand});
        s.tolerance = tolerance;
    };
}

// Halide writes these as polynomials.
void approximations(Sketch &s) {
    const Expr any = operand(s, Float(32), -3000, 3000, 0.001),
               positive = operand(s, Float(32), 1, 9000, 0.003);
    store_each(s, Float(32),
               {erf(any), fast_exp(any), fast_log(positive), fast_pow(positive, any), fast_sin(any),
                fast_cos(any), lerp(any, positive, 0.25F), hypot(any, positive)});
    s.tolerance = 1e-5;
}

// Written out as a tree, it would have 2^40 leaves.
void long_hash(Sketch &s) {
    Expr hash = operand(s, UInt(32), 0, INT32_MAX);
    for (int round = 0; round < 40; round++) hash = (hash ^ hash >> 15) * Expr(0x2c1b3c6dU);
    Func hashed("hashed");
    hashed(x, y) = hash;
    s.store(s.in_lanes(hashed, 2), kCount, 1);
}

}  // namespace

Pipelines arithmetic_pipelines() {
    Pipelines all{{"float_functions", functions(Float(32), 2e-6)},
                  {"double_functions", functions(Float(64), 1e-13)},
                  {"half_functions", functions(Float(16), 2e-3)},
                  {"approximations", approximations},
                  {"long_hash", long_hash}};
    for (const int bits : {8, 16, 32, 64})
        for (const Type type : {Int(bits), UInt(bits)}) all.emplace_back(text(type), integers(type));
    for (const Type type : {BFloat(16), Float(16), Float(32), Float(64)})
        all.emplace_back(text(type), exact_floats(type));
    return all;
}

}  // namespace halation::tile::tests
