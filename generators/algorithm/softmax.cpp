#include "generators/algorithm/softmax.h"

namespace halation::algorithm {

OnlineSoftmax::OnlineSoftmax(const Terms &terms, const State &start, const Tiling &tiling)
    : WeightFormat(tiling), rj(0, tiling.key_block, "rj"), rb(0, terms.blocks, "rb") {
    const State first = measured(start);

    // The largest logit so far, and how much its rise shrinks the earlier weights.
    block_peak(i, b) = kHidden;
    block_peak(i, b) = max(block_peak(i, b), terms.logit(rj, i, b));
    peak(i, b) = first.peak;
    peak(i, rb) = higher_peak(peak(i, rb - 1), block_peak(i, rb), terms.gain);
    decay(i, b) = tiling.exp2((peak(i, b - 1) - peak(i, b)) * terms.gain);

    // A block's weights, their sum, and the sum of its values by weight.
    weight(j, i, b) = weight_of((terms.logit(j, i, b) - peak(i, b)) * terms.gain);
    const Rounded of_values = rounded(weight(j, i, b), terms.value_scale, decay, rj, rb);
    rounded_weight(j, i, b) = of_values.weight;
    block_sum(i, b) = 0.F;
    block_sum(i, b) += taken_at(terms.mass.defined() ? weight(j, i, b) * terms.mass : weight(j, i, b), j, rj);
    block_mix(d, i, b) = 0.F;
    block_mix(d, i, b) += taken_at(f32(rounded_weight(j, i, b)) * f32(terms.value), j, rj);

    // The same over all the blocks.
    last_peak(i) = first.peak;
    last_peak(i) = peak(i, rb);
    total(i) = first.total;
    total(i) = total(i) * decay(i, rb) + block_sum(i, rb);
    mix(d, i) = first.mix;
    mix(d, i) = mix(d, i) * taken_at(of_values.decay, b, rb) + block_mix(d, i, rb);
    end = unmeasured({last_peak(i), total(i), mix(d, i)});
}

}  // namespace halation::algorithm
