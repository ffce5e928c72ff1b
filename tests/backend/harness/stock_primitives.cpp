#include "tests/backend/harness/stock_primitives.h"

#include <cmath>

namespace halation::tile::tests {
using namespace Halide;
using namespace Halide::Internal;

namespace {

// Of a float with a sign and these fields, which has subnormals and no infinity.
Expr value_of(const Expr &code, int exponent_bits, int fraction_bits, int bias) {
    const int steps = 1 << fraction_bits, sign = steps << exponent_bits;
    const Expr exponent = code % sign / steps, fraction = code % steps;
    const Expr whole = select(exponent == 0, 2 * fraction, (steps + fraction) << exponent);
    return cast<float>(select(code < sign, whole, -whole)) * std::ldexp(1.F, -bias - fraction_bits);
}

class Speller : public IRMutator {
    using IRMutator::visit;
    Expr visit(const Call *call) override {
        const auto argument = [&](size_t index) { return cast<int>(mutate(call->args[index])); };
        // Halide would fold a NaN away if it saw one.
        const auto unless = [&](const Expr &is_nan, const Expr &value) {
            return reinterpret(call->type, select(is_nan, cast<uint16_t>(0x7FFF),
                                                  reinterpret<uint16_t>(cast(call->type, value))));
        };
        if (call->name == "nibble_of") return cast<uint16_t>(argument(0) >> 4 * argument(1) & 15);
        if (call->name == "from_e2m1") return cast(call->type, value_of(argument(0), 2, 1, 1));
        if (call->name == "from_e4m3")
            return unless(argument(0) % 128 == 127, value_of(argument(0), 4, 3, 7));
        if (call->name == "from_e4m3fnuz") return unless(argument(0) == 128, value_of(argument(0), 4, 3, 8));
        return IRMutator::visit(call);
    }
};

}  // namespace

void spell_out_primitives(Function &function) {
    Speller speller;
    function.mutate(&speller);
}

}  // namespace halation::tile::tests
