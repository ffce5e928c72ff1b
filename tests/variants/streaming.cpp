// A variant whose condition has a gap: a query sees the first few keys, and a window.
#include "generators/algorithm/variant.h"
#include "generators/registry.h"

namespace {
using halation::algorithm::Site;
using halation::algorithm::Variant;

// Tensor 0 has the number of first keys, and the window's width.
Halide::Expr first_or_near(const Site &at) {
    return at.key < at.read(0, {0}) || at.position - at.key < at.read(0, {1});
}

const halation::Registered<Variant> streaming("streaming", {{Halide::Int(32)}, first_or_near, nullptr});

}  // namespace
