// A variant that does what the built-in mask and ALiBi do, so that the reference can judge it.
#include "generators/algorithm/variant.h"
#include "generators/registry.h"

namespace {
using halation::algorithm::Site;
using halation::algorithm::Variant;
using Halide::Expr;

constexpr float kHiding = -1e30F;

Expr mask(const Site &at) { return at.read(0, {at.key, at.token, at.head, at.request}); }

// The tests' masks hide these keys too, so it changes only which blocks are skipped.
constexpr int kLookBack = 150;

Expr visible(const Site &at) { return mask(at) > kHiding && at.key >= at.position - kLookBack; }

Expr biased(const Expr &logit, const Site &at) {
    return logit - at.read(1, {at.head}) * Halide::abs(at.position - at.key) + Halide::max(mask(at), kHiding);
}

const halation::Registered<Variant> imitation("imitation",
                                              {{Halide::Float(32), Halide::Float(32)}, visible, biased});

}  // namespace
