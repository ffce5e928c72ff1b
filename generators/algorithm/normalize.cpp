#include "generators/algorithm/normalize.h"

#include <cmath>

namespace halation::algorithm {
using namespace Halide;

Normalized::Normalized(const State &state, const Expr &gain, const Sink &sink, const Expr &lse_unit,
                       const Tiling &tiling) {
    const Expr saw_nothing = is_zero(state.total);
    const Expr safe_total = select(saw_nothing, 1.F, state.total);
    const Expr own = select(saw_nothing, kHidden, state.peak * gain + log(safe_total) * kLog2E);
    Expr own_fraction = 1.F, nan_sink = Internal::const_false();
    if (sink.logit.defined()) {
        sink_logit(i) = sink.logit;
        const Expr top = max(own, sink_logit(i)), own_part = tiling.exp2(own - top);
        const Expr both = own_part + tiling.exp2(sink_logit(i) - top);
        log_total(i) = guarded(sink.present, top + log(both) * kLog2E, own);
        own_fraction = guarded(sink.present, own_part / both, 1.F);
        nan_sink = holds_nan(sink_logit(i));
    } else {
        log_total(i) = own;
    }
    // Weights of 0 do not clear a NaN that another row of the tile sees, so a factor marks a row as empty.
    constexpr float kEmptyRow = -1;
    factor(i) = select(saw_nothing, kEmptyRow, own_fraction / safe_total);
    result = select(is_exactly(factor(i), kEmptyRow), 0.F, state.mix * factor(i));
    lse_bits = select(holds_nan(state.total) || nan_sink, bits_of(NAN), log_total(i) <= kLowestPeak,
                      bits_of(-INFINITY), reinterpret<uint32_t>(log_total(i) * lse_unit));
}

}  // namespace halation::algorithm
