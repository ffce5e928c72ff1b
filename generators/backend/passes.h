// The passes of the tile back end, in the order in which compile.cpp runs them. Each one throws
// ScheduleError, naming the Func, for a schedule that it cannot honour.
#pragma once
#include "generators/backend/ir.h"
#include "generators/backend/lower.h"

namespace halation::tile {

// Reads Halide's loop nest as copies, stores, maps, reductions and contractions.
Program read_tiles(const LoopNest &nest, const Directives &directives, const Architecture &architecture);

// Drops the zeroing of sums, and makes a contraction add straight into the fold that consumes it.
void fuse_accumulators(Program &program);

// Gives every register tile and every operation's axes the layout that the schedule implies.
void assign_layouts(Program &program);

// Joins the threads' parts of each reduction; for a sum that only feeds a fold, once, after the loop.
void combine_reductions(Program &program);

// Puts the work that depends on a speculated scan under an attempt.
void speculate(Program &program);

// Turns conditions that hold over a whole tile, or usually do, into branches.
void branch_on_conditions(Program &program);

struct FusedMap {
    Op map;        // with (x - row) * scalar as one instruction
    Expr is_safe;  // of its rows
};
FusedMap with_fused_offset(const Op &map);

// Marks the loop's operations that only some warps run.
void assign_roles(Program &program);

// Fills rings ahead of their use and delays stages. It moves all operations to `consumer` and `producer`.
void pipeline_loop(Program &program);

// Separates the warps' accesses to shared tiles that they write themselves.
void insert_barriers(Program &program);

// Gives each role a loop of its own, with the same barriers.
void branch_on_roles(Program &program);

// Waits for each asynchronous contraction as late as possible.
void insert_matrix_waits(Program &program);

// Gives shared tiles and their barriers addresses. `reserved` more bytes must fit after them.
void place_shared_tiles(Program &program, int reserved);

}  // namespace halation::tile
