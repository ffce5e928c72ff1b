// Turns a sum of products into AMX instructions. Halide's own pass keeps one accumulator, so it loads two
// tiles for each product and waits for the last; and it accepts layouts that give wrong results.
#pragma once
#include "generators/cpu/isa.h"

namespace halation::cpu {

// Marks f(n, m) += a(k, m) * b(n, k), whose update is otherwise left unscheduled and whose start is 0. The
// operands are bf16: `a` is dense along k, and `b` holds pairs of k side by side and is then dense along n.
// The extents of n are multiples of 16, those of m of m_extent, which is 16 or 32, and those of k of 32.
void tile_matmul(Halide::Func f, const Halide::Var &n, int n_extent, const Halide::Var &m,
                 const Halide::RVar &k, int m_extent = 32);
// The RVar of its loop over k's steps of 32, in which the operands may be computed.
constexpr const char *kTileSumLoop = "amx_sum";

// Replaces each marked loop nest. Refuses, by name, one that the instructions cannot compute.
Halide::Internal::Stmt use_amx_tiles(const Halide::Internal::Stmt &body, const Isa &isa);

}  // namespace halation::cpu
