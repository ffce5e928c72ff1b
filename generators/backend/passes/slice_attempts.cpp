// An attempt keeps its inputs, so registers are short, and left alone an eager assembler would start every
// element before it packs any. So the maps go a slice at a time, and each slice seems to need an earlier one.
#include "generators/backend/passes/passes.h"

namespace halation::tile {
namespace {

// True if a slice of each map needs only the same slice of those before it.
bool can_slice(const Ops &maps, const Ops &reductions, const Program &program) {
    for (const Op &map : maps) {
        if (map.axes().size() != 2 || program.tiles.at(map.tile()).shared ||
            !(map.axes()[0].layout == maps.back().axes()[0].layout))
            return false;
        for (const Op &other : maps)
            if (!reads_only_own_element(map.as<Map>()->value, program.tiles.at(other.tile()), map.axes()))
                return false;
        for (const Op &reduction : reductions)
            if (meets(map.reads(), reduction.writes())) return false;
    }
    return !maps.empty() && program.tiles.at(maps.back().tile()).packed;
}

}  // namespace

void slice_attempts(Program &program) {
    if (!program.architecture->has(kEagerAssembler)) return;
    change_each_op(program.consumer, [&](Op &op) {
        auto *attempt = op.as<Attempt>();
        if (attempt == nullptr) return;
        const Op scan = attempt->body.front();
        Ops maps, reductions;  // and maps of rows
        for (auto inner = attempt->body.begin() + 1; inner != attempt->body.end(); ++inner)
            (inner->is<Map>() && inner->axes().size() > 1 ? maps : reductions).push_back(*inner);
        if (program.tiles.at(scan.tile()).type.bits() != 32 || !can_slice(maps, reductions, program)) return;
        for (Op &map : maps) map.as<Map>()->axes[0].in_slices = true;
        // Setting the scan again frees what follows from the pretence.
        attempt->body = {scan, Slices{{maps}, scan.tile()}, scan};
        append(attempt->body, reductions);
    });
}

}  // namespace halation::tile
