// Finds the register that holds an element. No data moves between threads, so a read of a register tile is
// possible only if each thread holds what it asks for, and all of them hold it in the same register.
#pragma once
#include "generators/backend/ir/expressions.h"

namespace halation::tile {

struct RegisterTable {
    std::vector<std::string> axes;  // that the index uses; the first one's register varies fastest
    std::vector<int> registers;
};

// True if the index is an axis that lies just as the dimension does, so that their registers correspond.
bool lies_alike(const Tile &tile, size_t dimension, const Expr &index, const Axes &axes);

// The register along one dimension for each combination of the axes' registers. An index outside the tile
// gets any, since only a guard can have let it arise.
std::optional<RegisterTable> find_registers(const Tile &tile, size_t dimension, const Expr &index,
                                            const Axes &axes);

// In either of those ways, or because each thread holds the whole dimension.
bool threads_hold(const Tile &tile, size_t dimension, const Expr &index, const Axes &axes);

}  // namespace halation::tile
