// cpu_decode: for tiles of few rows, which are bound by memory. K and V are read where they lie, while the
// rows that come next are prefetched at the same pace. In the softmax, keys lie along the vector lanes.
//
// Parameters: rows, keys, operands (f32 or amx), and prefetch (0 is off; with amx, lines for each 8 read).
#include "generators/cpu/isa.h"
#include "schedules/cpu/decode_products.h"

namespace halation::cpu {
namespace {
using namespace Halide;

void choose(ScheduleContext &context) {
    const int rows = context.parameters.integer("rows", 4), keys = context.parameters.integer("keys", 32);
    const std::string operands = context.parameters.word("operands", "f32");
    if (operands != "f32" && operands != "amx")
        throw std::invalid_argument("operands is '" + operands + "'; it may be f32 or amx");
    (operands == "amx" ? stage_for_tiles : stage_for_vectors)(context, rows, keys);
}

void apply(AttentionPipeline &p, ScheduleContext &context) {
    const int lanes = Isa::named(context.target).lanes;
    const Staging &staging = Staging::of(context);
    const Expr plain = staging.prepare(p);
    const int prefetch = context.parameters.integer("prefetch", 8);
    if (staging.layout() == Layout::tiles_in_place)
        multiply_in_tiles(p, prefetch);
    else
        multiply_in_vectors(p, context, prefetch);

    OnlineSoftmax &s = p.softmax;
    Func(p.logits.logit()).compute_root().vectorize(j, lanes);
    for (Func scale : {p.operands.key_scale, p.operands.value_scale})
        if (scale.defined()) scale.compute_root().vectorize(j, lanes);
    if (p.operands.value_scale.defined()) s.rounded_weight.compute_root().vectorize(j, lanes);
    s.weight.compute_root().vectorize(j, lanes).unroll(j);
    for (Func f : {s.block_peak, s.block_sum})
        f.compute_root().vectorize(i).update().reorder(s.rj, i).atomic().vectorize(s.rj).vectorize(i);
    for (Func f : {s.peak, s.decay, p.outputs[1].output, p.outputs[2].output}) f.compute_root().vectorize(i);
    s.peak.update().vectorize(i);
    if (plain.defined())
        for (Stage stage : {s.block_peak.update(), Stage(s.weight)}) stage.specialize(plain);
    for (Func f : {s.last_peak, s.total}) f.compute_root().vectorize(i).update().vectorize(i);
}

const Registered<AttentionSchedule> decode("cpu_decode", {choose, apply});

}  // namespace
}  // namespace halation::cpu
