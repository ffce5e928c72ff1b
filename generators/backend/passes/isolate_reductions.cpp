// Each thread reduces its own part in a register. If that held a first value of a sum, combining the threads'
// parts would count it once for each of them.
#include "generators/backend/passes/passes.h"

namespace halation::tile {
namespace {

// Points the operation at a new tile, and returns the map from there.
template <class Reducing>
Map isolate(Reducing &op, Combiner combiner, bool in_loop, Program &program) {
    const Tile &tile = program.tiles.at(op.tile);
    const Axes axes(op.axes.begin(), op.axes.end() - 1);
    Tile &own = program.add_tile(tile, "_reduced", axes);
    own.per_step = in_loop;
    op.tile = own.name;
    const Expr reduced = own_element(own, axes);
    return {
        {{axes}, tile.name},
        std::exchange(op.overwrite, true) ? reduced : combined(combiner, own_element(tile, axes), reduced)};
}

}  // namespace

void isolate_reductions(Program &program) {
    for (Ops *section : program.sections()) {
        const bool in_loop = section == &program.body;
        for (auto op = section->begin(); op != section->end(); ++op) {
            const bool shared = op->is<OnTile>() && program.tiles.at(op->tile()).shared;
            if (auto *contract = op->as<Contract>(); contract != nullptr && shared)
                op = section->insert(op + 1, isolate(*contract, Combiner::sum, in_loop, program));
            else if (auto *reduce = op->as<Reduce>();
                     reduce != nullptr &&
                     (shared || (reduce->combiner == Combiner::sum && !reduce->overwrite)))
                op = section->insert(op + 1, isolate(*reduce, reduce->combiner, in_loop, program));
        }
    }
}

}  // namespace halation::tile
