#include "generators/backend/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// Below this, the rounding of row * scalar is at most 2^-16, which is far inside a 16-bit operand's.
constexpr float kLargestFusedOffset = 512;
// A row below this stands for -inf, and leaves no difference small enough for that rounding to matter.
constexpr float kLowestRow = -1e38F;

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
    // A scalar that is added afterwards joins the offset.
    Expr visit(const Add *op) override {
        const bool scalar_first = is_scalar(op->a, axes_);
        const Expr scalar = scalar_first ? op->a : op->b, other = mutate(scalar_first ? op->b : op->a);
        const auto *fused = other.as<Call>();
        if (fused == nullptr || fused->name != "multiply_add" || !is_scalar(scalar, axes_))
            return IRMutator::visit(op);
        return Call::make(op->type, fused->name, {fused->args[0], fused->args[1], fused->args[2] + scalar},
                          Call::PureExtern);
    }

    Expr visit(const Mul *op) override {
        const bool scalar_first = is_scalar(op->a, axes_);
        const Expr scalar = scalar_first ? op->a : op->b;
        const auto *difference = (scalar_first ? op->b : op->a).as<Sub>();
        if (difference == nullptr || !is_scalar(scalar, axes_) || expr_uses_var(difference->b, axes_[0].name))
            return IRMutator::visit(op);
        const Expr offset = difference->b * scalar,
                   small = abs(offset) < kLargestFusedOffset ||
                           (difference->b < kLowestRow && offset > std::numeric_limits<float>::lowest());
        is_safe = is_safe.defined() ? is_safe && small : small;
        return Call::make(op->type, "multiply_add", {difference->a, scalar, -offset}, Call::PureExtern);
    }
};

Op branch_to_fused_offset(const Op &map) {
    const FusedMap fused = with_fused_offset(map);
    return branch_on_rows(map, fused.is_safe, {fused.map}, {map});
}

// Settles the first choice between tiles that is the same for every element, wherever it occurs.
class SettleChoice : public IRMutator {
public:
    SettleChoice(const std::vector<Axis> &axes, bool outcome) : axes_(axes), outcome_(outcome) {}
    Expr condition;

    using IRMutator::mutate;
    Expr mutate(const Expr &e) override {
        const std::optional<Choice> choice = e.type().is_float() ? as_choice(e) : std::nullopt;
        if (choice && !condition.defined() && is_scalar(choice->condition, axes_) && !is_scalar(e, axes_))
            condition = choice->condition;
        if (!choice || !condition.defined() || !equal(choice->condition, condition))
            return IRMutator::mutate(e);
        return mutate(outcome_ ? choice->if_true : choice->if_false);
    }

private:
    const std::vector<Axis> &axes_;
    bool outcome_;
};

Op branch_if_scalar(const Op &map) {
    SettleChoice if_true(map.axes, true), if_false(map.axes, false);
    const Expr when_true = if_true.mutate(map.value);
    if (map.axes.size() < 2 || !if_true.condition.defined()) return map;
    Op branch(Kind::branch);
    branch.where = if_true.condition;
    branch.body = {branch_if_scalar(with_value(map, when_true))};
    branch.otherwise = {branch_if_scalar(with_value(map, if_false.mutate(map.value)))};
    return branch;
}

Op only_if(const Expr &condition, const Op &op) {
    if (is_const_one(condition)) return op;
    Op branch(Kind::branch);
    branch.where = condition;
    branch.body = {op};
    return branch;
}

// Neighbours that test the same thing share one test.
void join_branches(std::vector<Op> &ops) {
    const auto is_whole = [](const Op &op) { return op.kind == Kind::branch && op.axes.empty(); };
    for (size_t n = ops.size(); n-- > 1;) {
        Op &first = ops[n - 1];
        const Op &second = ops[n];
        if (!is_whole(first) || !is_whole(second) || !equal(first.where, second.where)) continue;
        first.body.insert(first.body.end(), second.body.begin(), second.body.end());
        first.otherwise.insert(first.otherwise.end(), second.otherwise.begin(), second.otherwise.end());
        ops.erase(ops.begin() + static_cast<ptrdiff_t>(n));
    }
}

// Skips a store that is off as a whole, and the maps that only such stores need.
void skip_unwanted_stores(std::vector<Op> &ops) {
    std::map<std::string, Expr> needed_if;
    for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
        Expr condition = const_true();
        if (op->kind == Kind::store) {
            const auto is_of_tile = [&](const Expr &e) { return is_scalar(e, op->axes); };
            condition = conjuncts(op->where, is_of_tile);
            op->where = conjuncts(op->where, std::not_fn(is_of_tile));
        } else if (op->kind == Kind::map && needed_if.count(op->tile) != 0) {
            condition = needed_if.at(op->tile);
        }
        for (const std::string &name : op->reads()) {
            Expr &needed = needed_if[name];
            needed = needed.defined() ? simplify(needed || condition) : condition;
        }
        *op = only_if(condition, *op);
    }
}

}  // namespace

FusedMap with_fused_offset(const Op &map) {
    FuseOffset fuse(map.axes);
    const Expr fused = map.axes.empty() ? map.value : fuse.mutate(map.value);
    if (!fuse.is_safe.defined()) refuse(map.tile, "fuse_offset found no (x - row) * scalar in ", map.value);
    return {with_value(map, fused), fuse.is_safe};
}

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
    join_branches(program.body);
    std::vector<Op> &last = program.steps.defined() ? program.after : program.before;
    skip_unwanted_stores(last);
    join_branches(last);
}

}  // namespace halation::tile
