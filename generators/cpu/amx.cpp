#include "generators/cpu/amx.h"
namespace halation::cpu {
Halide::Internal::Stmt use_amx_tiles(const Halide::Internal::Stmt &body, const Isa &) { return body; }
}  // namespace halation::cpu
