// From scores to logits: the scale, soft cap, ALiBi, masks, windows and the user's variant.
#pragma once
#include "generators/algorithm/inputs.h"

namespace halation::algorithm {

// The logit of a hidden key. It is finite because Halide assumes that there are no infinities;
// a running peak is never below kLowestPeak, so such a key's weight is exactly 0.
constexpr float kHidden = -3.4028234e38F;
constexpr float kLowestPeak = kHidden / 2;
constexpr float kLog2E = 1.44269504F;

// By its bits, so that a NaN is not.
inline Expr is_hidden(const Expr &logit) {
    return Halide::reinterpret<int>(logit) == Halide::Internal::reinterpret_bits<int>(kHidden);
}

// Whether an option needs the scores scaled before it changes them.
Expr scales_first(const AttentionInputs &in, const Spec &spec);

// A weight is 2^(logit * gain). When no option needs scaled scores, the scale waits in the gain.
Expr logit_gain(const AttentionInputs &in, const Spec &spec);

struct Logits {
    Func first_visible{"first_visible"}, last_visible{"last_visible"};  // (i): the row's window of keys
    Func slope{"slope"};      // (i): ALiBi's; defined if biases are compiled in
    std::vector<Func> steps;  // (j, i, b): one for each option that is compiled in; the last is the logit

    Logits(const Expr &score, const AttentionInputs &in, const Spec &spec, const Tiling &tiling);
    const Func &logit() const { return steps.back(); }
};

}  // namespace halation::algorithm
