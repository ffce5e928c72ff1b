#include "generators/backend/passes/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// A branch on a condition of the map's rows: all its axes but the first.
Branch branch_on_rows(const Map &map, const Expr &condition, Ops body, const std::string &func) {
    if (uses(condition, map.axes[0]))
        refuse(func, "its condition cannot be decided once for all of ", map.axes[0].label, ": ",
               in_users_words(condition, map.axes));
    return branch_on(condition, std::move(body), {map}, {map.axes.begin() + 1, map.axes.end()});
}

Branch branch_if_unscaled(const Map &map, const Tile &tile) {
    const auto *product = map.value.as<Mul>();
    const Expr own = own_element(tile, map.axes);
    if (product == nullptr || map.axes.empty() ||
        !(graph_equal(product->a, own) || graph_equal(product->b, own)))
        refuse(tile.func, "usually_unscaled needs a fold that multiplies itself by a factor");
    return branch_on_rows(map, (graph_equal(product->a, own) ? product->b : product->a) == 1, {}, tile.func);
}

// Settles the first choice between tiles that is the same for every element, wherever it occurs.
class SettleChoice : public IRGraphMutator {
public:
    SettleChoice(const Axes &axes, bool outcome) : axes_(axes), outcome_(outcome) {}
    Expr condition;

    using IRGraphMutator::mutate;
    Expr mutate(const Expr &e) override {
        const std::optional<Choice> choice = e.type().is_float() ? as_choice(e) : std::nullopt;
        if (choice && !condition.defined() && is_scalar(choice->condition, axes_) && !is_scalar(e, axes_) &&
            !(under_guard_ && loads(choice->condition)))
            condition = choice->condition;
        if (!choice || !condition.defined() || !graph_equal(choice->condition, condition)) {
            const ScopedValue<bool> within(under_guard_, under_guard_ || is_lazy_choice(e));
            return IRGraphMutator::mutate(e);
        }
        return mutate(outcome_ ? choice->if_true : choice->if_false);
    }

private:
    const Axes &axes_;
    bool outcome_, under_guard_ = false;
};

// Each branch doubles the map's code, so only so many are nested.
constexpr int kMostSettledChoices = 6;

Op branch_if_scalar(const Map &map, int settled = 0) {
    SettleChoice if_true(map.axes, true), if_false(map.axes, false);
    const Expr when_true = if_true.mutate(map.value);
    if (map.axes.size() < 2 || !if_true.condition.defined() || settled == kMostSettledChoices) return map;
    return branch_on(if_true.condition, {branch_if_scalar({map, when_true}, settled + 1)},
                     {branch_if_scalar({map, if_false.mutate(map.value)}, settled + 1)});
}

// Nothing if the map is no choice, even under choices that are the same for every element.
std::optional<Op> branch_if_usually_true(const Map &map, const Tile &tile) {
    const std::optional<Choice> choice = as_choice(map.value);
    if (!choice || map.axes.empty()) return std::nullopt;
    const Map if_true{map, choice->if_true}, if_false{map, choice->if_false};
    if (is_scalar(choice->condition, map.axes))
        return branch_on(choice->condition, {branch_if_usually_true(if_true, tile).value_or(if_true)},
                         {branch_if_scalar(if_false)});
    const std::vector<const Call *> reads = tile_reads(choice->condition);
    if (std::any_of(reads.begin(), reads.end(), [&](const Call *read) { return uses(read, map.axes[0]); }))
        return branch_on(choice->condition, {if_true}, {branch_if_scalar(map)}, map.axes);
    Scope<Interval> columns;
    columns.push(map.axes[0].name, Interval(0, map.axes[0].extent - 1));
    const Expr whole_row = simplified(and_condition_over_domain(with_lets(choice->condition), columns));
    return branch_on_rows(map, whole_row, {if_true}, tile.func);
}

// A row is fused or not whatever the others of its warp are, so that they do not change its rounding.
Branch branch_if_fusable(const Map &map, const Program &program) {
    const FusedMap fused = with_fused_offset(map, program);
    return branch_on_rows({map, fused.by_row}, fused.is_safe, {fused.map}, program.func_of(map));
}

// Neighbours that test the same thing have one test.
void join_branches(Ops &ops, const Program &program) {
    // Later passes move a delayed fold alone, and put barriers around what only some warps write for all.
    const auto stands_alone = [&](const std::string &name) {
        const Tile &tile = program.tiles.at(name);
        return tile.directives.delayed || (tile.shared && tile.directives.only_warps > 0);
    };
    const auto is_whole = [&](const Op &op) {
        const Names written = op.writes();
        return op.is<Branch>() && is_scalar(op.as<Branch>()->condition, {}) && op.axes().empty() &&
               std::none_of(written.begin(), written.end(), stands_alone);
    };
    for (size_t n = ops.size(); n-- > 1;) {
        auto *first = ops[n - 1].as<Branch>();
        const auto *second = ops[n].as<Branch>();
        if (!is_whole(ops[n - 1]) || !is_whole(ops[n]) || !graph_equal(first->condition, second->condition))
            continue;
        append(first->body, second->body);
        append(first->otherwise, second->otherwise);
        ops.erase(ops.begin() + static_cast<ptrdiff_t>(n));
    }
}

// Skips a store that is off as a whole, and the maps that only such stores need.
void skip_unwanted_stores(Ops &ops) {
    std::map<std::string, Expr> needed_if;
    for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
        Expr condition = const_true();
        if (auto *store = op->as<Store>()) {
            const auto is_of_tile = [&](const Expr &e) { return is_scalar(e, store->axes); };
            condition = conjuncts(store->where, is_of_tile);
            store->where = conjuncts(store->where, std::not_fn(is_of_tile));
        } else if (op->is<Map>() && needed_if.count(op->tile()) != 0) {
            condition = needed_if.at(op->tile());
        }
        for (const std::string &name : op->reads()) {
            Expr &needed = needed_if[name];
            needed = needed.defined() ? simplified(needed || condition) : condition;
        }
        if (!is_const_one(condition)) *op = branch_on(condition, {*op});
    }
}

}  // namespace

void branch_on_conditions(Program &program) {
    // Directives are about a Func's last definition.
    std::map<std::string, const Op *> last_map;
    for (const Ops *section : program.sections())
        for (const Op &op : *section)
            if (op.is<Map>()) last_map[op.tile()] = &op;
    for (Ops *section : program.sections())
        for (Op &op : *section) {
            if (!op.is<Map>()) continue;
            const Map map = *op.as<Map>();
            const Tile &tile = program.tiles.at(map.tile);
            const bool is_last = last_map.at(map.tile) == &op;
            if (tile.directives.usually_true && is_last) {
                const std::optional<Op> branch = branch_if_usually_true(map, tile);
                if (!branch) refuse(tile.func, "usually_true needs a tile that is a select");
                op = *branch;
            } else if (tile.directives.usually_unscaled && section == &program.body) {
                op = branch_if_unscaled(map, tile);
            } else if (tile.directives.fused_offset && is_last) {
                op = branch_if_fusable(map, program);
            } else {
                op = branch_if_scalar(map);
            }
        }
    join_branches(program.body, program);
    Ops &last = program.steps.defined() ? program.after : program.before;
    skip_unwanted_stores(last);
    join_branches(last, program);
}

}  // namespace halation::tile
