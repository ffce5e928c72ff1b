#include "generators/backend/ir/program.h"

namespace halation::tile {

std::vector<Ops *> Program::sections() {
    if (stage < Stage::pipelined) return {&before, &body, &after};
    return {&producer, &consumer};
}

bool Program::has_producer() const {
    return std::any_of(tiles.begin(), tiles.end(),
                       [](const auto &entry) { return entry.second.from_producer; });
}

std::string Program::func_of(const Op &op) const {
    if (const auto *store = op.as<Store>()) return store->func;
    if (const auto *contract = op.as<Contract>()) return contract->func;
    if (op.is<OnTile>()) return tiles.at(op.tile()).func;
    if (const auto *nest = op.as<Nest>())
        for (const Ops *ops : {&nest->body, &nest->otherwise})
            for (const Op &inner : *ops)
                if (std::string func = func_of(inner); !func.empty()) return func;
    return "";
}

Tile &Program::add_tile(const Tile &original, const std::string &suffix, const Axes &axes) {
    Tile tile;
    tile.name = original.name + suffix;
    for (int number = 2; tiles.count(tile.name) != 0; number++)
        tile.name = text(original.name, suffix, number);
    tile.func = original.func;
    tile.type = original.type;
    tile.per_step = original.per_step;
    tile.directives.only_warps = original.directives.only_warps;
    tile.directives.exact_division = original.directives.exact_division;
    for (const Axis &axis : axes) {
        tile.extents.push_back(axis.extent);
        tile.labels.push_back(axis.label);
        if (stage >= Stage::laid_out) tile.layout.push_back(axis.layout);
    }
    return tiles[tile.name] = tile;
}

}  // namespace halation::tile
