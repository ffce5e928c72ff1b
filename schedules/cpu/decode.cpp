// cpu_decode: for tiles of few rows, which are bound by memory. Channels lie along the vector lanes, K and V
// are read once where they lie, and each load is paired with a prefetch of the rows that come next.
//
// Parameters: rows, keys, prefetch (0 or 1).
#include "generators/cpu/isa.h"
#include "generators/cpu/staging.h"

namespace halation::cpu {
namespace {
using namespace Halide;

bool multiplies_pairs(const ScheduleContext &context) {
    return Isa::named(context.target).bf16_dot && context.spec.cache_type() == BFloat(16);
}

void choose(ScheduleContext &context) {
    const int rows = context.parameters.integer("rows", 4), keys = context.parameters.integer("keys", 32);
    require_multiple("logit", "keys", keys, Isa::named(context.target).lanes);
    Staging &staging = Staging::choose(context, Layout::in_place, rows, keys);
    if (multiplies_pairs(context)) staging.keep_bf16_queries();
    if (context.parameters.integer("prefetch", 1) != 0) staging.prefetch_next_rows();
}

void vectorize_decoding(Func channels, const CacheFormat &format, int width) {
    channels.vectorize(d, format.is_packed() ? std::min(width, kPackedRun) : width).unroll(d);
}

// Each lane sums its own channels; the lanes of a vector of scores are then added all at once.
void schedule_scores(AttentionPipeline &p, const ScheduleContext &context, int accumulators) {
    const int lanes = Isa::named(context.target).lanes, pairs = multiplies_pairs(context) ? 2 : 1;
    const int keys = std::clamp(largest_power_of_two(accumulators / context.tiling.rows), 1, 4);
    const RVar chunk("r_chunk"), step("r_step"), half("r_half"), r_lane("r_lane"), pair("r_pair");
    const Var lane("lane"), inner("inner");
    Stage sum = p.score.update();
    sum.split(p.rd, r_lane, pair, pairs).split(r_lane, step, r_lane, lanes);
    // Two vectors of channels are converted at once, which fills a vector with their 16-bit forms.
    sum.split(step, step, half, 2 / pairs).split(step, chunk, step, kChunk / lanes / 2);
    Func partial = sum.rfactor(r_lane, lane);
    Func kept = partial.in();
    kept.compute_root().reorder_storage(lane, j, i, b).split(j, j, inner, keys).reorder(lane, inner, i, j);
    kept.vectorize(lane).unroll(inner).unroll(i);
    partial.compute_at(kept, j).reorder_storage(lane, j, i, b).vectorize(lane).unroll(j).unroll(i);
    Stage products = partial.update();
    products.reorder(pair, lane, j, i, half, step, chunk)
        .vectorize(lane)
        .unroll(j)
        .unroll(i)
        .unroll(half)
        .unroll(step);
    if (pairs == 2) products.atomic().vectorize(pair);
    p.operands.keys.converted.compute_at(partial, step).bound_extent(d, 2 * lanes).unroll(j);
    vectorize_decoding(p.operands.keys.converted, context.spec.k_format, 2 * lanes);

    p.score.compute_root().vectorize(j, lanes);
    p.score.update()
        .split(j, j, inner, lanes)
        .reorder(r_lane, inner, j)
        .atomic()
        .vectorize(r_lane)
        .vectorize(inner);
}

void apply(AttentionPipeline &p, ScheduleContext &context) {
    const Isa isa = Isa::named(context.target);
    const int lanes = isa.lanes, rows = context.tiling.rows, accumulators = isa.registers / 2;
    const Expr plain = Staging::of(context).prepare(p);
    OnlineSoftmax &s = p.softmax;
    Func logit = p.logits.logit(), mix = p.outputs[0].output;
    const Var chunk("chunk"), vector("vector"), lane("lane");

    schedule_scores(p, context, accumulators);
    logit.compute_root().vectorize(j, lanes);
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

    const int width = std::clamp(largest_power_of_two(accumulators / rows) * lanes, lanes, kChunk);
    mix.split(d, chunk, d, kChunk).split(d, d, vector, width).split(vector, vector, lane, lanes);
    mix.reorder(lane, vector, i, d, chunk).vectorize(lane).unroll(vector).unroll(i).unroll(d);
    s.mix.compute_at(mix, vector).vectorize(d).update().vectorize(d);
    s.block_mix.compute_at(mix, d).vectorize(d, lanes).unroll(d).unroll(i);
    s.block_mix.update().split(d, vector, lane, lanes).reorder(lane, i, vector, s.rj);
    s.block_mix.update().vectorize(lane).unroll(i).unroll(vector);
    vectorize_decoding(p.operands.values.converted.compute_at(s.block_mix, s.rj), context.spec.v_format,
                       width);
}

const Registered<AttentionSchedule> decode("cpu_decode", {choose, apply});

}  // namespace
}  // namespace halation::cpu
