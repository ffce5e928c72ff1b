#include "generators/backend/passes/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

std::vector<const Op *> touching(const Ops &ops, const std::string &tile) {
    std::vector<const Op *> found;
    for (const Op &op : ops)
        if (op.touches(tile)) found.push_back(&op);
    return found;
}

// The fold `total = total * factor + sum` that starts from 0, if that is all that the sum is for. It is
// linear, so each thread can fold its own part.
const Map *linear_fold_of(const Reduce &sum, const Program &program) {
    const Tile &summed = program.tiles.at(sum.tile);
    const std::vector<const Op *> users = touching(program.body, sum.tile);
    if (sum.combiner != Combiner::sum || users.size() != 2 || !summed.per_step) return nullptr;
    const auto *fold = users[1]->as<Map>();
    const auto *added = fold != nullptr ? fold->value.as<Add>() : nullptr;
    if (added == nullptr || touching(program.body, fold->tile).size() != 1) return nullptr;
    const Tile &total = program.tiles.at(fold->tile);
    if (total.shared || total.extents != summed.extents) return nullptr;

    const Expr part = own_element(summed, fold->axes), own = own_element(total, fold->axes);
    const bool on_left = graph_equal(added->a, part);
    const Expr rest = on_left ? added->b : added->a;
    Expr factor = graph_equal(rest, own) ? Expr(1) : Expr();
    if (const auto *scaled = rest.as<Mul>())
        factor = graph_equal(scaled->a, own) ? scaled->b : graph_equal(scaled->b, own) ? scaled->a : Expr();
    const bool starts_from_zero =
        std::all_of(program.before.begin(), program.before.end(), [&](const Op &op) {
            return op.tile() != total.name || (op.is<Map>() && is_const_zero(op.as<Map>()->value));
        });
    return graph_equal(on_left ? added->a : added->b, part) && factor.defined() &&
                   !meets(tiles_in(factor), {total.name, summed.name}) && starts_from_zero
               ? fold
               : nullptr;
}

// The operations that join the threads' parts of `tile`.
Ops combine(const Reduce &reduce, const std::string &tile, Program &program) {
    const AxisLayout &across = reduce.axes.back().layout;
    const auto on = [&](const std::string &written) {
        return Reduction{{{reduce.axes}, written}, reduce.combiner};
    };
    Ops ops;
    if (across.lane.count > 1) ops.emplace_back(CombineLanes{on(tile)});
    if (across.warp.count > 1) {
        const Tile &whole = program.tiles.at(tile);
        Tile &parts = program.add_tile(whole, "_parts", {{"x0", whole.elements() * across.warp.count}});
        parts.shared = true;
        parts.per_step = false;
        parts.layout.clear();
        ops.emplace_back(Publish{on(parts.name), tile});
        ops.emplace_back(CombineWarps{on(tile), parts.name});
    }
    return ops;
}

}  // namespace

void combine_reductions(Program &program) {
    Ops after_loop;
    for (Ops *section : program.sections()) {
        Ops combined;
        for (const Op &op : *section) {
            combined.push_back(op);
            const auto *reduce = op.as<Reduce>();
            if (reduce == nullptr) continue;
            const Map *fold = section == &program.body ? linear_fold_of(*reduce, program) : nullptr;
            const Ops joins = combine(*reduce, fold != nullptr ? fold->tile : reduce->tile, program);
            Ops &into = fold != nullptr ? after_loop : combined;
            append(into, joins);
        }
        *section = combined;
    }
    program.after.insert(program.after.begin(), after_loop.begin(), after_loop.end());
}

}  // namespace halation::tile
