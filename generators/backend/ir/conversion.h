// An expression that converts the elements of one tile where they lie, so that a thread may load them by the
// word. It may also read other shared tiles, at any index: these are few, as the scales of blocks are.
#pragma once
#include "generators/backend/ir/program.h"

namespace halation::tile {

struct Conversion {
    const Call *read;  // of the tile
    // Its indices, counted in the parts that are converted: its elements, or the nibbles of its bytes.
    std::vector<Expr> at;
    int bits;  // of a part

    const Tile &tile(const Program &program) const { return program.tiles.at(tile_name(read)); }
    // Counted in the same parts.
    int extent(const Program &program, int dimension) const {
        return tile(program).extents[dimension] * (bits == 4 && dimension == 0 ? 2 : 1);
    }
};

// The tile is the first that is read at two of the axes.
std::optional<Conversion> as_conversion(const Expr &e, const Axes &axes, const Program &program);

// Null unless the expression is itself a nibble_of.
const Call *as_nibble(const Expr &e);

// True of from_e4m3 and its like. Their primitives convert two parts of a word at once.
bool is_native_conversion(const Call *call);

}  // namespace halation::tile
