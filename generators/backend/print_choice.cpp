// A choice by bounds on the first axis takes one instruction for each element, and not three, if its
// outcomes for a row are first made as the bits of a word.
#include "generators/backend/printer.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// Of an integer that has x only in sums and differences.
std::optional<int> slope_of(const Expr &e, const std::string &x) {
    if (!expr_uses_var(e, x)) return 0;
    if (e.as<Variable>() != nullptr) return 1;
    const auto *sum = e.as<Add>();
    const auto *difference = e.as<Sub>();
    if (sum == nullptr && difference == nullptr) return std::nullopt;
    const std::optional<int> a = slope_of(sum != nullptr ? sum->a : difference->a, x),
                             b = slope_of(sum != nullptr ? sum->b : difference->b, x);
    if (!a || !b) return std::nullopt;
    return sum != nullptr ? *a + *b : *a - *b;
}

// The first and last x for which a condition holds, if it is only bounds on x.
std::optional<Interval> as_bounds(const Expr &condition, const std::string &x) {
    if (const auto *both = condition.as<And>()) {
        const std::optional<Interval> a = as_bounds(both->a, x), b = as_bounds(both->b, x);
        return a && b ? std::optional(Interval::make_intersection(*a, *b)) : std::nullopt;
    }
    const auto *at_most = condition.as<LE>();
    if (at_most == nullptr) return std::nullopt;
    const Expr room = at_most->b - at_most->a, at_zero = substitute(x, 0, room);
    const std::optional<int> slope = slope_of(room, x);
    if (slope == 1) return Interval(-at_zero, Interval::pos_inf());
    if (slope == -1) return Interval(Interval::neg_inf(), at_zero);
    return std::nullopt;
}

}  // namespace

bool print_bounded_choice(Printer &out, const Op &op) {
    const std::optional<Choice> choice = as_choice(op.value);
    if (!choice || op.axes.size() != 2 || !out.program.architecture->is_nvidia) return false;
    const Axis &axis = op.axes[0];
    const std::vector<Digit> &digits = axis.layout.digits;
    const std::optional<Interval> bounds = as_bounds(choice->condition, axis.name);
    if (!bounds || !bounds->is_bounded() || axis.layout.registers() < 16 || axis.layout.registers() > 32 ||
        digits.size() != 2 || digits[0].stride != 1 || digits[1].stride < digits[0].count)
        return false;
    out.each_register(op.axes, 1, 2);
    const auto registers_before = [&](const Expr &end) {
        return text("bits_before<", digits[0].count, ", ", digits[1].stride, ">(",
                    out.print(clamp(end, 0, axis.extent)), " - int32_t(", axis.layout.warp.of("warp"), " + ",
                    axis.layout.lane.of("lane"), "))");
    };
    out.line("const uint32_t chosen = ", registers_before(min(bounds->max, axis.extent) + 1), " & ~",
             registers_before(bounds->min), ";");
    out.each_register(op.axes, 0, 1);
    out.line(out.element(op.tile, op.axes), " = (chosen & 1U << r0) != 0 ? ", out.print(choice->if_true),
             " : ", out.print(choice->if_false), ";");
    return true;
}

}  // namespace halation::tile
