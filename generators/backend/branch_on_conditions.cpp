#include "generators/backend/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// Below this, the rounding of row * scalar is at most 2^-16, which is far inside a 16-bit operand's.
constexpr float kLargestFusedOffset = 512;

Op with_value(Op map, const Expr &value) {
    map.value = value;
    return map;
}

// A branch on a condition of the map's rows: all its axes but the first.
Op branch_on_rows(const Op &map, const Expr &condition, std::vector<Op> body, std::vector<Op> otherwise) {
    if (map.axes.empty() || expr_uses_var(condition, map.axes[0].name))
        refuse(map.tile, "its condition cannot be decided a row at a time: ", condition);
    Op branch(Kind::branch);
    branch.axes.assign(map.axes.begin() + 1, map.axes.end());
    branch.where = condition;
    branch.body = std::move(body);
    branch.otherwise = std::move(otherwise);
    return branch;
}

Op branch_if_usually_true(const Op &map) {
    const std::optional<Choice> choice = as_choice(map.value);
    if (!choice || map.axes.empty()) refuse(map.tile, "usually_true needs a tile that is a select");
    Scope<Interval> columns;
    columns.push(map.axes[0].name, Interval(0, map.axes[0].extent - 1));
    const Expr whole_row =
        substitute_in_all_lets(simplify(and_condition_over_domain(choice->condition, columns)));
    return branch_on_rows(map, whole_row, {with_value(map, choice->if_true)}, {map});
}

Op branch_if_unscaled(const Op &map) {
    const auto *product = map.value.as<Mul>();
    if (product == nullptr || !(is_read_of(product->a, map.tile) || is_read_of(product->b, map.tile)))
        refuse(map.tile, "usually_unscaled needs a fold that multiplies itself by a factor");
    return branch_on_rows(map, (is_read_of(product->a, map.tile) ? product->b : product->a) == 1.F, {},
                          {map});
}

class FuseOffset : public IRMutator {
public:
    explicit FuseOffset(const std::vector<Axis> &axes) : axes_(axes) {}
    Expr is_safe;

private:
    const std::vector<Axis> &axes_;

    using IRMutator::visit;
    Expr visit(const Mul *op) override {
        const bool scalar_first = is_scalar(op->a, axes_);
        const Expr scalar = scalar_first ? op->a : op->b;
        const auto *difference = (scalar_first ? op->b : op->a).as<Sub>();
        if (difference == nullptr || !is_scalar(scalar, axes_) || expr_uses_var(difference->b, axes_[0].name))
            return IRMutator::visit(op);
        const Expr offset = difference->b * scalar, small = abs(offset) < kLargestFusedOffset;
        is_safe = is_safe.defined() ? is_safe && small : small;
        return Call::make(op->type, "multiply_add", {difference->a, scalar, -offset}, Call::PureExtern);
    }
};

Op branch_to_fused_offset(const Op &map) {
    FuseOffset fuse(map.axes);
    const Expr fused = map.axes.empty() ? map.value : fuse.mutate(map.value);
    if (!fuse.is_safe.defined()) refuse(map.tile, "fuse_offset found no (x - row) * scalar in ", map.value);
    return branch_on_rows(map, fuse.is_safe, {with_value(map, fused)}, {map});
}

// A choice that is the same for every element is made once.
Op branch_if_scalar(const Op &map) {
    const std::optional<Choice> choice = as_choice(map.value);
    if (!choice || map.axes.size() < 2 || !is_scalar(choice->condition, map.axes)) return map;
    Op branch(Kind::branch);
    branch.where = choice->condition;
    branch.body = {branch_if_scalar(with_value(map, choice->if_true))};
    branch.otherwise = {branch_if_scalar(with_value(map, choice->if_false))};
    return branch;
}

}  // namespace

void branch_on_conditions(Program &program) {
    for (std::vector<Op> *section : program.sections())
        for (Op &op : *section) {
            if (op.kind != Kind::map) continue;
            const Directives::OfFunc &directives = program.tiles.at(op.tile).directives;
            if (directives.usually_true)
                op = branch_if_usually_true(op);
            else if (directives.usually_unscaled && section == &program.body)
                op = branch_if_unscaled(op);
            else if (directives.fused_offset)
                op = branch_to_fused_offset(op);
            else
                op = branch_if_scalar(op);
        }
}

}  // namespace halation::tile
