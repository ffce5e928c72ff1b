#include "generators/algorithm/weight_format.h"

#include <cmath>

namespace halation::algorithm {
using namespace Halide;

namespace {

constexpr float kF16Top = 32768;  // its largest power of two
// A weight of 2^-26 of the peak's is then still a normal f16.
constexpr float kLeastF16PeakWeight = 4096;
constexpr float kLeastUnit = 1e-30F;

Expr times(const Expr &x, float factor) { return factor == 1 || Internal::is_const_zero(x) ? x : x * factor; }

}  // namespace

WeightFormat::WeightFormat(const Tiling &tiling)
    : operand_(tiling.operand),
      exp2_(tiling.exp2),
      peak_weight_(tiling.share_gain),
      slack_(tiling.peak_slack) {
    if (operand_ != Float(16)) return;
    peak_weight_ = std::max(peak_weight_, kLeastF16PeakWeight);
    slack_ = std::min(slack_, std::log2(kF16Top / peak_weight_));
}

Expr WeightFormat::higher_peak(const Expr &before, const Expr &here, const Expr &gain) const {
    return slack_ > 0 ? select((here - before) * gain > slack_, here, before) : max(before, here);
}

Expr WeightFormat::weight_of(const Expr &exponent) const {
    return exp2_(peak_weight_ == 1 ? exponent : exponent + std::log2(peak_weight_));
}

WeightFormat::Rounded WeightFormat::rounded(const Expr &weight, const Expr &scale, const Func &decay,
                                            const RDom &rj, const RDom &rb) {
    const Expr scaled = scale.defined() ? weight * scale : weight;
    if (!scale.defined() || operand_ != Float(16)) return {cast(operand_, scaled), decay(i, b)};
    // Small scales would underflow f16, so count in units that put the row's largest product at its top.
    block_unit(i, b) = kLeastUnit;
    block_unit(i, b) = max(block_unit(i, b), taken_at(abs(scaled), j, rj));
    unit(i, b) = kLeastUnit;
    unit(i, rb) = max(unit(i, rb - 1) * decay(i, rb), block_unit(i, rb) * (1 / kF16Top));
    last_unit(i) = kLeastUnit;
    last_unit(i) = unit(i, rb);
    return {cast(operand_, scaled / unit(i, b)), decay(i, b) * (unit(i, b - 1) / unit(i, b))};
}

State WeightFormat::measured(const State &state) const {
    return {state.peak, times(state.total, peak_weight_), times(state.mix, peak_weight_)};
}

State WeightFormat::unmeasured(const State &state) const {
    const float back = 1 / peak_weight_;
    return {state.peak, times(state.total, back),
            last_unit.defined() ? state.mix * times(last_unit(i), back) : times(state.mix, back)};
}

}  // namespace halation::algorithm
