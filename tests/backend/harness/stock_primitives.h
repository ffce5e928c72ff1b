// The back end's conversions, which stock Halide does not know, in plain arithmetic.
#pragma once
#include <Halide.h>

namespace halation::tile::tests {

// Rewrites every call to one of them in the Func's definitions.
void spell_out_primitives(Halide::Internal::Function &function);

}  // namespace halation::tile::tests
