// How the softmax's weights are fitted to the type that the second product multiplies. None of this changes
// the mathematics: each choice scales the weights by something that cancels, or moves the peak less often.
#pragma once
#include "generators/algorithm/spec.h"

namespace halation::algorithm {

// What a run of keys comes to: the result is mix / total, and the sum of weights 2^(peak * gain) * total.
struct State {
    Expr peak, total;  // of row i
    Expr mix;          // of channel d of row i

    static State empty() { return {kLowestPeak, 0.F, 0.F}; }
};

class WeightFormat {
public:
    // Defined only for scaled values with f16 operands, which must start from the empty state: the unit that
    // rounded weights and the mix are counted in. They are (i, b), (i, b) and (i).
    Func block_unit{"block_unit"}, unit{"unit"}, last_unit{"last_unit"};

protected:
    explicit WeightFormat(const Tiling &tiling);

    // The greater of the two, or the first if the second passes it by little.
    Expr higher_peak(const Expr &before, const Expr &here, const Expr &gain) const;
    // 2^exponent, in this format's measure.
    Expr weight_of(const Expr &exponent) const;

    // A weight of (j, i, b) in the operand type, and the decay of (i, b) for sums of such weights.
    struct Rounded {
        Expr weight, decay;
    };
    // `scale` may be undefined. `rj` runs over a block, and `rb` over the blocks.
    Rounded rounded(const Expr &weight, const Expr &scale, const Func &decay, const RDom &rj, const RDom &rb);

    // A state in this format's measure, and back in the true one.
    State measured(const State &state) const;
    State unmeasured(const State &state) const;

private:
    Type operand_;
    std::function<Expr(Expr)> exp2_;
    float peak_weight_, slack_;
};

}  // namespace halation::algorithm
