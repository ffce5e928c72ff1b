// A variant that uses much of Halide's arithmetic. own_kernels_test.cpp computes the same into a mask.
#include "generators/algorithm/variant.h"
#include "generators/registry.h"

namespace {
using namespace Halide;
using halation::algorithm::Site;
using halation::algorithm::Variant;

// Tensor 0 has a bit for each token and key.
Expr visible(const Site &at) {
    return (at.read(0, {at.key / 8, at.token}) >> cast<uint8_t>(at.key % 8) & 1) != 0;
}

// Tensor 1 has each head's width of a bucket of distances.
Expr biased(const Expr &logit, const Site &at) {
    const Expr width = at.read(1, {at.head}), distance = at.position - at.key, five = cast(BFloat(16), 5);
    const Expr by_integers = distance / cast<int8_t>(width), by_floats = floor(cast<float>(distance) / width);
    return logit + tanh(cast<float>(by_integers % 5) - 2) + pow(1.5F, by_floats % 3) +
           select(width < five, sin(cast<float>(at.key)), cos(at.key / cast<float>(min(width, five))));
}

const halation::Registered<Variant> arithmetic("arithmetic", {{UInt(8), BFloat(16)}, visible, biased});

}  // namespace
