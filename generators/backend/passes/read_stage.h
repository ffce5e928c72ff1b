// Turns one definition or update of a Func, with the loops around it, into one operation.
#pragma once
#include "generators/backend/ir/program.h"

namespace halation::tile {

// func(at) = value, where `where`, at each combination of the loops' variables.
struct StageOfFunc {
    std::string func;
    Axes loops;  // innermost first
    std::vector<Expr> at;
    Expr value, where;
};

Store read_store(const StageOfFunc &stage, const Halide::Parameter &buffer);

// A map, a reduction or a contraction. It runs over the whole tile, under a guard if the stage writes a part.
Op read_stage(const StageOfFunc &stage, const Tile &tile, const Architecture &architecture);

// Gives variables new values, and simplifies the indices of tiles again.
Expr with_axes_renamed(const Expr &e, const std::map<std::string, Expr> &values);

// True for the `count` coordinates from `first` on.
Expr is_among(const Axis &axis, int first, int count);

}  // namespace halation::tile
