// Plans a copy that converts: a producer loads bytes or nibbles, and stores 16-bit elements.
#pragma once
#include "generators/backend/ir/op.h"

namespace halation::tile {

// Fills in the input, the addresses and the conversion of `plan`, for a map whose columns are its first axis.
// Returns why no such copy can do what the map does, or nothing.
std::string plan_conversion(const Map &map, CopyPlan &plan);

}  // namespace halation::tile
