#include "generators/backend/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

int count_reads(const Expr &e, const std::string &tile) {
    int count = 0;
    for (const Call *read : tile_reads(e)) count += static_cast<int>(tile_name(read) == tile);
    return count;
}

// The fold `total = total * factor + sum` that starts from 0, if that is all that the sum is for. It is
// linear, so each thread can fold its own part.
const Op *linear_fold_of(const Op &sum, const Program &program) {
    const auto readers = [&](const std::string &tile) {
        std::vector<const Op *> found;
        for (const Op &op : program.body)
            if (op.reads().count(tile) != 0) found.push_back(&op);
        return found;
    };
    const std::vector<const Op *> uses = readers(sum.tile);
    if (sum.is_max || uses.size() != 1 || !program.tiles.at(sum.tile).per_step) return nullptr;
    const Op *fold = uses[0];
    const auto *added = fold->kind == Kind::map ? fold->value.as<Add>() : nullptr;
    if (added == nullptr || fold->axes.size() + 1 != sum.axes.size() || readers(fold->tile) != uses)
        return nullptr;
    const bool on_left = is_read_of(added->a, sum.tile);
    const Expr term = on_left ? added->a : added->b, rest = on_left ? added->b : added->a;
    const auto *scaled = rest.as<Mul>();
    const bool is_linear =
        is_read_of(rest, fold->tile) ||
        (scaled != nullptr && (is_read_of(scaled->a, fold->tile) || is_read_of(scaled->b, fold->tile)));
    const bool starts_from_zero =
        std::all_of(program.before.begin(), program.before.end(), [&](const Op &op) {
            return op.tile != fold->tile || (op.kind == Kind::map && is_const_zero(op.value));
        });
    return is_read_of(term, sum.tile) && is_linear && starts_from_zero &&
                   count_reads(rest, fold->tile) == 1 && count_reads(rest, sum.tile) == 0
               ? fold
               : nullptr;
}

// The operations that join the threads' parts of `tile`.
std::vector<Op> combine(const Op &reduction, const std::string &tile, std::vector<Axis> axes,
                        Program &program) {
    const AxisLayout &across = reduction.axes.back().layout;
    axes.push_back(reduction.axes.back());
    std::vector<Op> ops;
    const auto add = [&](Kind kind, const std::string &written, const std::string &source) {
        Op &op = ops.emplace_back(kind, written);
        op.axes = axes;
        op.is_max = reduction.is_max;
        op.source = source;
    };
    if (across.lane.count > 1) add(Kind::combine_lanes, tile, "");
    if (across.warp.count > 1) {
        Tile scratch;
        scratch.name = tile + "_parts";
        scratch.type = Halide::Float(32);
        scratch.extents = {program.tiles.at(tile).elements() * across.warp.count};
        scratch.shared = true;
        program.tiles[scratch.name] = scratch;
        add(Kind::publish, scratch.name, tile);
        add(Kind::combine_warps, tile, scratch.name);
    }
    return ops;
}

}  // namespace

void combine_reductions(Program &program) {
    std::vector<Op> after_loop;
    for (std::vector<Op> *section : program.sections()) {
        std::vector<Op> rewritten;
        for (const Op &op : *section) {
            rewritten.push_back(op);
            if (op.kind != Kind::reduce) continue;
            const Op *fold = section == &program.body ? linear_fold_of(op, program) : nullptr;
            const std::vector<Op> joins =
                fold != nullptr ? combine(op, fold->tile, fold->axes, program)
                                : combine(op, op.tile, {op.axes.begin(), op.axes.end() - 1}, program);
            if (!joins.empty() && !op.is_max && !op.overwrite)
                refuse(op.tile, "a sum across threads must start from 0");
            std::vector<Op> &into = fold != nullptr ? after_loop : rewritten;
            into.insert(into.end(), joins.begin(), joins.end());
        }
        *section = rewritten;
    }
    program.after.insert(program.after.begin(), after_loop.begin(), after_loop.end());
}

}  // namespace halation::tile
