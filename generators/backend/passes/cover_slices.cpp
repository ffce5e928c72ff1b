// A slice of a register tile may lie in only some of its threads. A store or a reduction has an axis that no
// tile of its own fixes, so that axis can take the whole tile's layout, and skip what lies outside the slice.
#include "generators/backend/passes/passes.h"
#include "generators/backend/passes/read_stage.h"

namespace halation::tile {
namespace {

struct Slice {
    int first = 0, tile_extent = 0;
};

// Of the register tiles that the operation reads along the axis, the longest.
Slice longest_slice(const Op &op, const Axis &axis, const Program &program) {
    Slice longest;
    for (const Expr &e : op.expressions())
        for (const Call *read : tile_reads(e)) {
            const Tile &tile = program.tiles.at(tile_name(read));
            for (size_t n = 0; n < read->args.size() && !tile.shared; n++) {
                const std::optional<int> first = offset_from(read->args[n], axis);
                // A read under a guard of the user's may hang over its tile's ends.
                if (first && *first >= 0 && *first + axis.extent <= tile.extents[n] &&
                    tile.extents[n] > longest.tile_extent)
                    longest = {*first, tile.extents[n]};
            }
        }
    return longest;
}

// Returns the condition under which the widened axis is within the old one.
Expr cover(Op &op, Axis &axis, const Program &program) {
    const Slice slice = longest_slice(op, axis, program);
    if (slice.tile_extent <= axis.extent) return Halide::Internal::const_true();
    for (Expr *e : op.expressions())
        *e = with_axes_renamed(*e, {{axis.name, simplified(variable(axis.name) - slice.first)}});
    const int count = std::exchange(axis.extent, slice.tile_extent);
    return is_among(axis, slice.first, count);
}

}  // namespace

void cover_slices(Program &program) {
    for (Ops *section : program.sections())
        for (Op &op : *section) {
            if (auto *reduce = op.as<Reduce>()) {
                const Expr within = cover(op, reduce->axes.back(), program);
                reduce->term =
                    lazy_choice(within, reduce->term, identity_of(reduce->combiner, reduce->term.type()));
            } else if (auto *store = op.as<Store>()) {
                for (Axis &axis : store->axes) {
                    const Expr within = cover(op, axis, program);
                    if (Halide::Internal::is_const_one(within)) continue;
                    // Places and conditions are worked out before the test, so their loads need guards too.
                    const auto guarded = [&](const Expr &e) {
                        return calls_in(e).empty()
                                   ? e
                                   : lazy_choice(within, e, Halide::Internal::make_zero(e.type()));
                    };
                    for (Expr &index : store->at) index = guarded(index);
                    store->where = within && guarded(store->where);
                }
            }
        }
}

}  // namespace halation::tile
