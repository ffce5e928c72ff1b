// ggml's ALiBi, as a variant: its mask holds the distances, and each head multiplies them by its slope.
#include "generators/algorithm/variant.h"
#include "generators/registry.h"

namespace {

using halation::algorithm::Site;
using halation::algorithm::Variant;
using Halide::Expr;

constexpr float kLowestF16 = -65504;

// Tensor 0 is the mask, F16 [B or 1, Hq or 1, queries, keys]. Tensor 1 is the slopes, F32 [Hq].
Expr mask_at(const Site &at) {
    return Halide::cast<float>(at.read(0, {at.key, at.token, at.head, at.request}));
}

Expr is_visible(const Site &at) { return mask_at(at) >= kLowestF16; }

// A hidden key's logit must be finite too.
Expr sloped(const Expr &logit, const Site &at) {
    return logit + at.read(1, {at.head}) * Halide::max(mask_at(at), kLowestF16);
}

const halation::Registered<Variant> alibi("ggml_alibi",
                                          {{Halide::Float(16), Halide::Float(32)}, is_visible, sloped});

}  // namespace
