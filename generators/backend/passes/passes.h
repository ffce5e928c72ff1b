// The passes of the tile back end, in the order in which compile.cpp runs them. For a schedule that one
// cannot honour it throws ScheduleError, which names the user's Func and says what to write instead.
#pragma once
#include "generators/backend/ir/program.h"
#include "generators/backend/passes/lower.h"

namespace halation::tile {

// Reads Halide's loop nest as stores, maps, reductions and contractions.
void read_tiles(const LoopNest &nest, Program &program);

// Makes a store or a reduction over a slice of a register tile run over all of it, under a guard.
void cover_slices(Program &program);

// Drops the zeroing of sums, and makes a contraction add straight into the fold that consumes it.
void fuse_accumulators(Program &program);

// Gives registers of its own to a reduction whose tile is shared, or whose sum does not start from 0.
void isolate_reductions(Program &program);

// Computes into a tile each operand that its matrix instruction cannot read where it lies.
void stage_operands(Program &program);

// Turns the maps that only bring an input into shared memory into copies, and says how each is made.
void plan_copies(Program &program);

// Gives every register tile and every operation's axes the layout that the schedule implies.
void assign_layouts(Program &program);

// Joins the threads' parts of each reduction; for a sum that only feeds a fold, once, after the loop.
void combine_reductions(Program &program);

// Puts the work that depends on a speculated scan under an attempt.
void speculate(Program &program);

// Turns conditions that hold over a whole tile, or usually do, into branches.
void branch_on_conditions(Program &program);

struct FusedMap {
    Map map;       // with (x - row) * scalar as one instruction
    Expr is_safe;  // of its rows
    Expr by_row;   // gives the bits of that in the rows that are safe, and of the original in the rest
};
FusedMap with_fused_offset(const Map &map, const Program &program);

// Marks the loop's operations that only some warps run.
void assign_roles(Program &program);

// Software pipelining: fills rings ahead of their use, and delays stages.
void pipeline_loop(Program &program);

// Separates the warps' accesses to what they write themselves: shared tiles and outputs.
void insert_barriers(Program &program);

// Gives each role a loop of its own, with the same barriers.
void branch_on_roles(Program &program);

// Waits for each asynchronous contraction as late as possible.
void insert_matrix_waits(Program &program);

// Runs an attempt's maps a slice at a time, where the assembler would otherwise run out of registers.
void slice_attempts(Program &program);

// Gives shared tiles and their barriers addresses. `reserved` more bytes must fit after them.
void place_shared_tiles(Program &program, int reserved);

// Writes all of Halide's arithmetic as operators and calls of device primitives.
void lower_arithmetic(Program &program);

}  // namespace halation::tile
