// A choice by bounds on the first axis takes one instruction for each element, and not three, if its
// outcomes for a row are first made as the bits of a word.
#include "generators/backend/print/printer.h"

namespace halation::tile {
using Halide::Internal::Interval;

namespace {

// The first and last coordinate at which a condition holds, if it is only bounds on the axis.
std::optional<Interval> as_bounds(const Expr &condition, const Axis &axis) {
    if (const auto *both = condition.as<Halide::Internal::And>()) {
        const std::optional<Interval> a = as_bounds(both->a, axis), b = as_bounds(both->b, axis);
        return a && b ? std::optional(Interval::make_intersection(*a, *b)) : std::nullopt;
    }
    const auto *at_most = condition.as<Halide::Internal::LE>();
    if (at_most == nullptr) return std::nullopt;
    const Expr room = at_most->b - at_most->a, at_zero = with_values(room, {{axis.name, 0}});
    const std::optional<int> slope = slope_of(room, axis);
    if (slope == 1) return Interval(-at_zero, Interval::pos_inf());
    if (slope == -1) return Interval(Interval::neg_inf(), at_zero);
    return std::nullopt;
}

}  // namespace

bool print_bounded_choice(Writer &out, const Scope &scope, const Map &map) {
    const std::optional<Choice> choice = as_choice(map.value);
    if (!choice || map.axes.size() != 2 || !scope.program().architecture->has(kPredicatesFromBits))
        return false;
    const Axis &axis = map.axes[0];
    const std::vector<Digit> &digits = axis.layout.digits;
    const std::optional<Interval> bounds = as_bounds(choice->condition, axis);
    if (!bounds || !bounds->is_bounded() || axis.layout.registers() < 16 || axis.layout.registers() > 32 ||
        digits.size() != 2 || digits[0].stride != 1 || digits[1].stride < digits[0].count)
        return false;
    const Scope row = each_register(out, scope, map.axes, 1, 2);
    const auto registers_before = [&](const Expr &end) {
        return text("bits_before<", digits[0].count, ", ", digits[1].stride, ">(",
                    row.print(clamp(end, 0, axis.extent)), " - int32_t(", axis.layout.warp.of("warp"), " + ",
                    axis.layout.lane.of("lane"), "))");
    };
    out.line("const uint32_t chosen = ", registers_before(min(bounds->max, axis.extent) + 1), " & ~",
             registers_before(bounds->min), ";");
    const Scope here = each_register(out, row, map.axes, 0, 1);
    out.line(here.element(map.tile, map.axes), " = (chosen & 1U << r0) != 0 ? ", here.print(choice->if_true),
             " : ", here.print(choice->if_false), ";");
    return true;
}

}  // namespace halation::tile
