// Instructions that Halide cannot ask LLVM for. A part is compiled with a stand-in for each, which has the
// same operands and which nothing else here uses, and the stand-in is then renamed in the assembly.
#pragma once
#include <functional>

#include "generators/cpu/isa.h"

namespace halation::cpu {

// As polynomial_exp2(3), but where the target has vreduceps and vscalefps it takes half the instructions.
std::function<Halide::Expr(Halide::Expr)> short_exp2(const Isa &isa);

// Puts in the stand-ins: for that exp2, and on Arm for each sum of two bf16 products, which becomes a bfdot.
Halide::Internal::Stmt use_stand_ins(const Halide::Internal::Stmt &body, const Isa &isa);

// The assembly of a part, with the instructions that were meant.
std::string with_real_instructions(const std::string &assembly, const Isa &isa);

}  // namespace halation::cpu
