// Where branches that usually go one way lead up to an attempt, their usual sides become part of its try, and
// the branches move to the second try. The try is then one run of instructions, which the compiler
// interleaves.
//
//   if (A) x = a else x = b                if (A) { x = a; y = f(x) }
//   y = f(x)                       ->      unless that ran and stands:
//   unless that stands: y = g(x)               if (A) x = a else x = b;  y = g(x)
#include "generators/backend/passes/passes.h"
#include "generators/backend/passes/pipelining.h"
#include "generators/backend/passes/read_stage.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// Adds what the branch usually does to the start of the try. False if it is of another kind.
bool take_in(const Branch &branch, Attempt &attempt, Program &program) {
    const Map *usual = branch.body.size() == 1 ? branch.body[0].as<Map>() : nullptr;
    if (usual == nullptr || usual->axes.size() != 2 || attempt.axes.size() != 1 ||
        !(usual->axes[1].layout == attempt.axes[0].layout))
        return false;
    const Tile &tile = program.tiles.at(usual->tile);
    const Axis &column = usual->axes[0], &row = usual->axes[1];
    if (!tile.directives.usually_true || tile.shared || branch.axes.empty()) return false;
    const std::map<std::string, Expr> by_rows{{row.name, variable(column.name)},
                                              {column.name, variable(row.name)}};
    Ops added{*usual};
    if (branch.axes.size() == 1) {
        attempt.expected = both(attempt.expected, with_axes_renamed(branch.condition, by_rows));
    } else {
        // A bound on every element is tested afterwards, on the largest.
        const auto *below = branch.condition.as<LT>();
        if (below == nullptr || below->a.type() != Halide::Float(32) || uses(below->b, column) ||
            uses(below->b, row))
            return false;
        Tile &largest = program.add_tile(tile, "_largest", attempt.axes);
        largest.type = below->a.type();
        largest.per_step = true;
        Axis along = column;
        along.name = row.name;
        Reduce reduce{{{{{attempt.axes[0], along}}, largest.name}, Combiner::maximum},
                      with_axes_renamed(below->a, by_rows),
                      true};
        added.emplace_back(reduce);
        attempt.condition = attempt.condition && own_element(largest, attempt.axes) < below->b;
    }
    attempt.body.insert(attempt.body.begin() + 1, added.begin(), added.end());
    return true;
}

void widen_in(Ops &ops, Program &program) {
    const auto is_seeding = [](const Op &op) {
        const auto *branch = op.as<Branch>();
        const auto is_of_first_step = [](const Expr &part) { return equal(part, step_variable() == 0); };
        return branch != nullptr && !is_const_one(conjuncts(branch->condition, is_of_first_step));
    };
    ops.erase(std::remove_if(ops.begin(), ops.end(), is_seeding), ops.end());
    auto place = std::find_if(ops.begin(), ops.end(), [](const Op &op) { return op.is<Attempt>(); });
    if (place == ops.end()) return;
    while (place != ops.begin() && (place - 1)->is<Branch>() &&
           take_in(*(place - 1)->as<Branch>(), *place->as<Attempt>(), program)) {
        Attempt &attempt = *place->as<Attempt>();
        attempt.otherwise.insert(attempt.otherwise.begin(), *(place - 1));
        attempt.body = for_step(attempt.body, place->step);
        place = ops.erase(place - 1);
    }
}

}  // namespace

void widen_attempts(Program &program) {
    if (!program.directives.widens_attempts) return;
    // The first step seeds the scan between the branches and the try, so this is for a loop that starts
    // later.
    change_each_op(program.consumer, [&](Op &op) {
        if (auto *loop = op.as<Loop>(); loop != nullptr && loop->first > 0) widen_in(loop->body, program);
    });
}

}  // namespace halation::tile
