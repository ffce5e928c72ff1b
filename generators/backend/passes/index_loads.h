// The loads inside a copy's address, which a LookUp makes beforehand.
#pragma once
#include "generators/backend/ir/copy_plan.h"

namespace halation::tile {

// Puts variables in their place. The address is used only where `guard` holds.
std::vector<IndexLoad> take_index_loads(std::vector<Expr> &address, const Expr &guard);

// Copies that load the same indices keep them in the same registers. With registers for each, the move from
// the one to the other would wait for the load.
void name_index_registers(CopyPlan &plan, std::map<std::string, size_t> &numbers);

}  // namespace halation::tile
