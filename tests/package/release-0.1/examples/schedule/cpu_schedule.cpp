// A CPU schedule in few lines: query rows lie along the vector lanes, and each stage is one pass.
#include "generators/cpu/isa.h"
#include "generators/cpu/staging.h"

namespace {
using namespace halation;
using namespace halation::algorithm;

// First the tile: how many query rows meet how many keys in one step, and how operands are staged.
void choose(ScheduleContext &context) {
    const int rows = context.parameters.integer("rows", 16), keys = context.parameters.integer("keys", 64);
    cpu::require_multiple("score", "rows", rows, cpu::Isa::named(context.target).lanes);
    cpu::require_multiple("score", "keys", keys, 4);
    cpu::Staging::choose(context, cpu::Layout::floats, rows, keys);
}

// Then plain Halide. i is a query row, j a key and d a channel.
void apply(AttentionPipeline &p, ScheduleContext &context) {
    cpu::Staging::of(context).prepare(p);
    OnlineSoftmax &s = p.softmax;
    const Var inner("inner");

    // Four keys' scores stay in registers while the channels go by.
    Func scores = p.score.in();
    scores.compute_root().reorder_storage(i, j, b).split(j, j, inner, 4).reorder(i, inner, j);
    scores.vectorize(i).unroll(inner);
    p.score.compute_at(scores, j).reorder_storage(i, j, b).vectorize(i).unroll(j);
    p.score.update().reorder(i, j, p.rd).vectorize(i).unroll(j);

    for (Func f : {p.logits.logit(), s.weight})
        f.compute_root().reorder_storage(i, j, b).reorder(i, j).vectorize(i);
    for (Func f : {s.decay, p.outputs[1].output, p.outputs[2].output}) f.compute_root().vectorize(i);
    for (Func f : {s.peak, s.last_peak, s.total}) f.compute_root().vectorize(i).update().vectorize(i);
    for (Func f : {s.block_peak, s.block_sum})
        f.compute_root().vectorize(i).update().reorder(i, s.rj).vectorize(i);

    // Likewise four channels of the result, while the keys go by.
    Func mix = p.outputs[0].output;
    mix.split(d, d, inner, 4).vectorize(i).unroll(inner);
    s.mix.compute_at(mix, inner).vectorize(i).update().vectorize(i);
    s.block_mix.compute_at(mix, d).reorder_storage(i, d, b).vectorize(i).unroll(d);
    s.block_mix.update().reorder(i, d, s.rj).vectorize(i).unroll(d);
}

const Registered<AttentionSchedule> simple("simple_cpu", {choose, apply});

}  // namespace
