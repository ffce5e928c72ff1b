// cpu_prefill: for tiles of many rows. Rows lie along the vector lanes, so the softmax needs no sum across
// lanes, and both products are register tiles of all the rows by `step` keys or channels, fed by broadcasts.
//
// Parameters: rows, keys, step, suited_keys, and operands (f32; bf16 for dot product instructions; amx).
#include <numeric>

#include "generators/cpu/amx.h"
#include "schedules/cpu/products.h"

namespace halation::cpu {
namespace {
using namespace Halide;

constexpr int kKeyGroup = 8;

// Reduces over the keys in several chains, since each step of one waits for the last.
Stage reduce_over_keys(Func f, const RVar &key, int lanes, int chains) {
    const RVar outer("r_outer"), inner("r_inner");
    const Var vector("vector"), chain("chain");
    Func partial = f.update().split(key, outer, inner, chains).rfactor(inner, chain);
    partial.compute_root().vectorize(i, lanes).unroll(i).unroll(chain);
    f.compute_root().vectorize(i, lanes).update().vectorize(i, lanes).unroll(inner);
    Stage stage = partial.update();
    return stage.split(i, vector, i, lanes)
        .reorder(i, vector, chain, outer)
        .vectorize(i)
        .unroll(vector)
        .unroll(chain);
}

// For dot products, a few keys' weights at a time are summed and rounded while they are in registers.
// Returns the loop over a chunk of keys at a time, if the fold is hopeful.
LoopLevel weigh_in_pairs(OnlineSoftmax &s, const ScheduleContext &context, int lanes) {
    const int keys = context.tiling.key_block;
    const RVar outer("r_outer"), inner("r_inner");
    const Var pair("pair"), group(kUnswitchedLoop), key_chunk("key_chunk");
    // AMX's own loops are too short to hide a prefetch in.
    const Var vector(Staging::of(context).layout() == Layout::tiles ? prefetching_loop(4) : "vector");
    Func sums = s.block_sum.update().split(s.rj, outer, inner, kKeyGroup).rfactor(outer, group);
    sums.compute_root().reorder_storage(i, group, b).bound_storage(group, keys / kKeyGroup);
    sums.vectorize(i, lanes).unroll(i);
    sums.update().split(i, vector, i, lanes).reorder(i, inner, vector, group, b).vectorize(i).unroll(inner);
    s.block_sum.compute_root().vectorize(i, lanes).update().reorder(i, outer).vectorize(i, lanes).unroll(i);

    Func paired = store_in_pairs(s.rounded_weight, s.block_mix, pair);
    paired.compute_root().reorder_storage(pair, i, j, b).bound(pair, 0, 2).bound_storage(j, keys / 2);
    paired.split(j, group, j, kKeyGroup / 2, TailStrategy::RoundUp).split(i, vector, i, lanes);
    paired.reorder(pair, i, j, vector, group, b).vectorize(i).unroll(pair).unroll(j);
    if (Staging::of(context).is_hopeful())
        for (Stage stage : {sums.update(), Stage(paired)})
            stage.split(group, key_chunk, group, kChunk / kKeyGroup, TailStrategy::RoundUp);
    paired.compute_with(sums.update(), vector, LoopAlignStrategy::AlignStart);
    s.weight.compute_at(sums, vector)
        .reorder_storage(i, j, b)
        .bound_extent(j, kKeyGroup)
        .bound_extent(i, lanes);
    s.weight.vectorize(i).unroll(j);
    return {sums, key_chunk};
}

// Returns where the scores belong: without a peak to find, a few keys' are weighed as soon as they are made.
LoopLevel schedule_softmax(AttentionPipeline &p, const ScheduleContext &context, const Expr &plain,
                           int lanes) {
    const Staging &staging = Staging::of(context);
    const int keys = context.tiling.key_block, chains = context.tiling.rows / lanes > 2 ? 2 : 4;
    const Var vector("vector");
    OnlineSoftmax &s = p.softmax;
    Func logit = p.logits.logit();
    store_by_key(logit, keys).split(i, vector, i, lanes).reorder(i, j, vector).vectorize(i);
    if (p.operands.key_scale.defined())
        for (Func scale : {p.operands.key_scale, p.operands.value_scale})
            scale.compute_root().bound_storage(j, keys);

    std::vector<Stage> readers_of_logits{s.weight};
    if (!staging.is_hopeful())
        readers_of_logits.push_back(reduce_over_keys(s.block_peak, s.rj, lanes, chains));
    for (Func f : {s.decay, p.outputs[1].output, p.outputs[2].output}) f.compute_root().vectorize(i, lanes);
    for (Func f : {s.peak, s.last_peak, s.total})
        f.compute_root().vectorize(i, lanes).update().vectorize(i, lanes);
    LoopLevel scores = LoopLevel::root();
    if (context.tiling.operand.is_bfloat()) {
        const LoopLevel key_chunks = weigh_in_pairs(s, context, lanes);
        if (staging.is_hopeful()) logit.compute_at(scores = key_chunks).bound_storage(j, kChunk);
    } else {
        reduce_over_keys(s.block_sum, s.rj, lanes, chains);
        store_by_key(s.weight, keys).split(i, vector, i, lanes).reorder(i, j, vector).vectorize(i);
        s.weight.unroll(j, 4, TailStrategy::RoundUp);
        if (p.operands.value_scale.defined())
            store_by_key(s.rounded_weight, keys).reorder(i, j).vectorize(i, lanes).unroll(i);
    }
    if (plain.defined())
        for (Stage stage : readers_of_logits) stage.specialize(plain).specialize(staging.is_scaled());
    return scores;
}

void choose(ScheduleContext &context) {
    choose_rows_on_lanes(context);
    context.dealing.suited_keys = context.parameters.integer("suited_keys", 0);
    Staging &staging = Staging::of(context);
    // A variant's logits may rise steadily, as ALiBi's do.
    const bool varied = context.spec.variant != nullptr && context.spec.variant->logit;
    if (staging.layout() == Layout::tiles && !varied) staging.add_hopeful_fold(context.parameters);
}

void apply(AttentionPipeline &p, ScheduleContext &context) {
    const Isa isa = Isa::named(context.target);
    const Staging &staging = Staging::of(context);
    const Layout layout = staging.layout();
    const int lanes = isa.lanes, rows = context.tiling.rows, keys = context.tiling.key_block;
    const int fitting = widest_step(context);
    const int step = context.parameters.integer("step", largest_power_of_two(fitting));
    require_multiple("block_mix", "a chunk's channels", kChunk, step);
    const int wider = step * 3 / 2, key_step = wider <= fitting && keys % wider == 0 ? wider : step;
    const int key_unit =
        layout == Layout::tiles ? kChunk : std::lcm(key_step, layout == Layout::pairs ? kKeyGroup : 4);
    const LoopLevel scores = schedule_softmax(p, context, staging.prepare(p, key_unit), lanes);

    OnlineSoftmax &s = p.softmax;
    Func mix = p.outputs[0].output;
    const Var vector("vector"), inner("inner"), chunk("chunk");
    mix.split(d, chunk, d, kChunk).split(d, d, inner, step).split(i, vector, i, lanes);
    mix.vectorize(i).unroll(vector).unroll(inner);
    s.mix.compute_at(mix, vector).vectorize(i).update().vectorize(i);
    s.block_mix.reorder_storage(i, d, b);
    multiply_by_keys(p.score, p.operands.keys.converted, p.rd, context, key_step);
    if (staging.is_hopeful()) p.score.compute_at(scores).bound_storage(j, kChunk);
    if (layout == Layout::tiles) {
        tile_matmul(s.block_mix.compute_at(mix, chunk), i, rows, d, s.rj);
        prefetch_next_block(mix, d, 2 * step);
        return;
    }
    // A lone tile must prefetch a whole block, and the first product has time for only the keys.
    const Var channels(prefetching_loop(step * keys / kChunk));
    mix.rename(d, channels);
    multiply_in_registers(s.block_mix.compute_at(mix, channels), d, s.rj, layout, lanes, 0);
    if (!multiplies_by_lane(layout, lanes)) return;
    Func values = p.operands.values.converted;
    values.compute_at(s.block_mix, RVar("r_chunk")).reorder_storage(j, d, b).vectorize(d).unroll(j);
}

const Registered<AttentionSchedule> prefill("cpu_prefill", {choose, apply});

}  // namespace
}  // namespace halation::cpu
