// What the schedules with rows along the vector lanes have in common: their tiling, and their products.
#pragma once
#include "generators/cpu/staging.h"

namespace halation::cpu {

// Reads the parameters rows, keys and operands.
void choose_rows_on_lanes(ScheduleContext &context);

// The most keys or channels in a register tile that leave registers for its operands.
int widest_step(const ScheduleContext &context);

// Arm's bfdot takes its pair from any lane of a register, so keys and values are loaded a vector at a time.
bool multiplies_by_lane(Layout layout, int lanes);

// Accumulates f in registers, with the reduction r outermost.
void multiply_in_registers(Func f, const Var &across, const Halide::RVar &r, Layout layout, int lanes,
                           int prefetches);

// A value for each row and key, with rows innermost.
Func store_by_key(Func f, int keys);

// The product of the tile's queries and the block's keys, `key_step` keys at a time where it is in registers.
void multiply_by_keys(Func product, Func of_keys, const RDom &rd, const ScheduleContext &context,
                      int key_step);

}  // namespace halation::cpu
