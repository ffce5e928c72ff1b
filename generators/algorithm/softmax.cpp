#include "generators/algorithm/softmax.h"

#include <cmath>

#include "generators/algorithm/logits.h"

namespace halation::algorithm {
using namespace Halide;

namespace {

Expr times(const Expr &x, float factor) { return factor == 1 || Internal::is_const_zero(x) ? x : x * factor; }

Expr word(uint32_t bits) { return Internal::make_const(UInt(32), uint64_t{bits}); }

}  // namespace

State State::empty() { return {kLowestPeak, 0.F, 0.F}; }

OnlineSoftmax::OnlineSoftmax(const Terms &terms, const State &start, const Tiling &tiling)
    : rj(0, tiling.key_block, "rj"), rb(0, terms.blocks, "rb") {
    const auto each_term = [&](const Expr &e) { return Internal::substitute(j.name(), Expr(rj), e); };
    const auto this_block = [&](const Expr &e) { return Internal::substitute(b.name(), Expr(rb), e); };

    const bool in_f16 = tiling.operand == Float(16);
    constexpr float kF16Top = 32768;  // its largest power of two
    const float peak_weight = std::max(tiling.share_gain, in_f16 ? kLeastF16Gain : 1);
    const float slack =
        in_f16 ? std::min(tiling.peak_slack, std::log2(kF16Top / peak_weight)) : tiling.peak_slack;

    block_peak(i, b) = kHidden;
    block_peak(i, b) = max(block_peak(i, b), terms.logit(rj, i, b));
    peak(i, b) = start.peak;
    const Expr before = peak(i, rb - 1), here = block_peak(i, rb);
    peak(i, rb) = slack > 0 ? select((here - before) * terms.gain > slack, here, before) : max(before, here);
    // Subtracting before multiplying keeps these exact however large the logits are.
    decay(i, b) = tiling.exp2((peak(i, b - 1) - peak(i, b)) * terms.gain);
    const Expr below_peak = (terms.logit(j, i, b) - peak(i, b)) * terms.gain;
    weight(j, i, b) = tiling.exp2(peak_weight == 1 ? below_peak : below_peak + std::log2(peak_weight));

    Expr scaled_weight = weight(j, i, b), mix_decay = decay(i, b);
    if (terms.value_scale.defined()) scaled_weight *= terms.value_scale;
    if (terms.value_scale.defined() && in_f16) {
        // Small scales would underflow f16, so count in units that put the row's largest share at its top.
        constexpr float kLeastUnit = 1e-30F;
        block_unit(i, b) = kLeastUnit;
        block_unit(i, b) = max(block_unit(i, b), each_term(abs(scaled_weight)));
        unit(i, b) = kLeastUnit;
        unit(i, rb) = max(unit(i, rb - 1) * decay(i, rb), block_unit(i, rb) * (1 / kF16Top));
        last_unit(i) = kLeastUnit;
        last_unit(i) = unit(i, rb);
        scaled_weight /= unit(i, b);
        mix_decay *= unit(i, b - 1) / unit(i, b);
    }
    share(j, i, b) = cast(tiling.operand, scaled_weight);

    block_sum(i, b) = 0.F;
    block_sum(i, b) += each_term(terms.mass.defined() ? weight(j, i, b) * terms.mass : weight(j, i, b));
    block_mix(d, i, b) = 0.F;
    block_mix(d, i, b) += each_term(f32(share(j, i, b)) * f32(terms.value));

    last_peak(i) = start.peak;
    last_peak(i) = peak(i, rb);
    total(i) = times(start.total, peak_weight);
    total(i) = total(i) * decay(i, rb) + block_sum(i, rb);
    mix(d, i) = times(start.mix, peak_weight);
    mix(d, i) = mix(d, i) * this_block(mix_decay) + block_mix(d, i, rb);
    end = {last_peak(i), times(total(i), 1 / peak_weight),
           last_unit.defined() ? mix(d, i) * times(last_unit(i), 1 / peak_weight)
                               : times(mix(d, i), 1 / peak_weight)};
}

Normalized::Normalized(const State &state, const Expr &gain, const Sink &sink, const Expr &lse_unit,
                       const Tiling &tiling) {
    const Expr saw_nothing = magnitude_bits(state.total) == 0;
    const Expr safe_total = select(saw_nothing, 1.F, state.total);
    const Expr own = select(saw_nothing, kHidden, state.peak * gain + log(safe_total) * kLog2E);
    Expr own_share = 1.F, nan_sink = Internal::const_false();
    if (sink.logit.defined()) {
        sink_logit(i) = sink.logit;
        const Expr top = max(own, sink_logit(i)), own_part = tiling.exp2(own - top);
        const Expr both = own_part + tiling.exp2(sink_logit(i) - top);
        log_total(i) = guarded(sink.present, top + log(both) * kLog2E, own);
        own_share = guarded(sink.present, own_part / both, 1.F);
        nan_sink = holds_nan(sink_logit(i));
    } else {
        log_total(i) = own;
    }
    // Weights of 0 do not clear a NaN that another row of the tile sees, so a factor of -1 marks a row as
    // empty.
    factor(i) = select(saw_nothing, -1.F, own_share / safe_total);
    result = select(reinterpret<uint32_t>(factor(i)) == word(0xbf800000), 0.F, state.mix * factor(i));
    const Expr nan = word(0x7fc00000), minus_infinity = word(0xff800000);
    lse_bits = select(holds_nan(state.total) || nan_sink, nan, log_total(i) <= kLowestPeak, minus_infinity,
                      reinterpret<uint32_t>(log_total(i) * lse_unit));
}

}  // namespace halation::algorithm
