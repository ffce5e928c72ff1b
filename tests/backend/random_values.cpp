#include "tests/backend/random_values.h"

namespace halation::tile::tests {
using namespace Halide;

Type Dice::type_for(int largest) {
    std::vector<Type> types{Float(32), Float(32), Int(32), BFloat(16)};
    if (largest <= 2048) types.insert(types.end(), {Float(16), Int(16)});
    if (largest <= kSmall) types.insert(types.end(), {Int(8), BFloat(16), Int(64)});
    return any(types);
}

Expr Dice::integer_operation(const Expr &left, const Expr &right) {
    const Type type = any({Int(8), UInt(8), Int(16), UInt(16), Int(32), UInt(32), Int(64)});
    const Expr a = cast(type, left), b = cast(type, right), by = cast(type.with_code(Type::UInt), right & 7);
    const int constant = from(2, 9);
    return any<Expr>({a + b, a - b, a * b, a / b, a % b, a / constant, a % constant, min(a, b), max(a, b),
                      absd(a, b), a & b, a | b, a ^ b, ~a, a << by, a >> by, select(a < b, a + 1, b),
                      saturating_add(a, b)});
}

Expr Dice::float_operation(const Expr &left, const Expr &right) {
    const Type type = any({BFloat(16), Float(16), Float(32)});
    const Expr a = cast(type, left), b = cast(type, right);
    return any<Expr>({a + b, a - b, f32(a) * f32(b), min(a, b), max(a, b), abs(a), floor(f32(a) * 0.25F),
                      round(f32(a) * 0.5F), select(a <= b, a, -b)});
}

Expr Dice::small_number(int depth, const std::function<Expr()> &leaf) {
    const auto wrapped = [](const Expr &whole) { return (cast<int>(whole) & 255) - kSmall; };
    if (depth == 0) return wrapped(leaf());
    const Expr left = small_number(depth - 1, leaf), right = small_number(below(depth), leaf);
    return wrapped(one_in(3) ? float_operation(left, right) : integer_operation(left, right));
}

}  // namespace halation::tile::tests
