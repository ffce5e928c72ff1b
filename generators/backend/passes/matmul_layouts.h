// The layouts that a tile_matmul gives its result and its operands.
#pragma once
#include "generators/backend/ir/program.h"

namespace halation::tile {

// Sets those of the axes and of both operands. `warps` is how many compute.
void lay_out_matmul(Contract &contract, int warps);

// How an operand's tile must lie along k, if it is in registers.
AxisLayout held_along_k(const Contract &contract);

}  // namespace halation::tile
