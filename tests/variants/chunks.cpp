// A variant whose condition is all bounds, on both sides: a query sees only the keys of its own chunk.
#include "generators/algorithm/variant.h"
#include "generators/registry.h"

namespace {
using halation::algorithm::Site;
using halation::algorithm::Variant;

// Tensor 0 has each head's length of a chunk.
Halide::Expr same_chunk(const Site &at) {
    const Halide::Expr length = at.read(0, {at.head});
    return at.key / length == at.position / length;
}

const halation::Registered<Variant> chunks("chunks", {{Halide::Int(32)}, same_chunk, nullptr});

}  // namespace
