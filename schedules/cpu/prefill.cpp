// cpu_prefill: for tiles of many rows. Rows lie along the vector lanes, so the softmax needs no sum across
// lanes, and both products are register tiles of all the rows by `step` keys or channels, fed by broadcasts.
//
// Parameters: rows, keys, step, and operands (f32; bf16 for dot product instructions; amx).
#include "generators/cpu/amx.h"
#include "generators/cpu/staging.h"

namespace halation::cpu {
namespace {
using namespace Halide;

void choose(ScheduleContext &context) {
    const Isa isa = Isa::named(context.target);
    const int rows = context.parameters.integer("rows", 16), keys = context.parameters.integer("keys", 64);
    const std::string operands = context.parameters.word("operands", "f32");
    if (operands != "f32" && operands != "bf16" && operands != "amx")
        throw std::invalid_argument("operands is '" + operands + "'; it may be f32, bf16 or amx");
    if ((operands == "bf16" && !isa.bf16_dot) || (operands == "amx" && !isa.amx))
        throw std::invalid_argument("score: " + context.target +
                                    " has no instruction for operands=" + operands);
    require_multiple("score", "rows", rows, isa.lanes);
    require_multiple("score", "keys", keys, operands == "amx" ? kChunk : 2);
    const Layout layout = operands == "f32"    ? Layout::floats
                          : operands == "bf16" ? Layout::pairs
                                               : Layout::tiles;
    Staging::choose(context, layout, rows, keys);
}

// Accumulates f in registers, with the reduction r outermost.
void multiply_in_registers(Func f, const Var &across, const RVar &r, Layout layout, int lanes) {
    const Var vector("vector");
    const RVar chunk("r_chunk"), pair("r_pair"), step("r_step");
    f.split(i, vector, i, lanes).vectorize(i).unroll(vector).unroll(across);
    Stage sum = f.update();
    sum.split(i, vector, i, lanes).unroll(vector).unroll(across);
    // Channels are stored a chunk at a time; keys are not, but are no slower for it.
    sum.split(r, chunk, step, across.same_as(j) ? kChunk : 2);
    if (layout == Layout::floats) {
        sum.reorder(i, vector, across, step, chunk).vectorize(i);
    } else {
        sum.split(step, step, pair, 2).reorder(pair, i, vector, across, step, chunk);
        sum.atomic().vectorize(pair).vectorize(i);
    }
    if (layout != Layout::floats || !across.same_as(j)) sum.unroll(step);
}

void apply(AttentionPipeline &p, ScheduleContext &context) {
    const Isa isa = Isa::named(context.target);
    const Staging &staging = Staging::of(context);
    const Layout layout = staging.layout();
    const int lanes = isa.lanes, vectors = context.tiling.rows / lanes;
    // The widest tile that leaves registers for one vector of each operand.
    int fitting = 16;
    while (fitting > 1 && (fitting + 1) * vectors + 1 > isa.registers) fitting /= 2;
    const int step = context.parameters.integer("step", fitting);
    require_multiple("score", "keys", context.tiling.key_block, step);
    require_multiple("block_mix", "a chunk's channels", kChunk, step);

    const Expr plain = staging.prepare(p);
    OnlineSoftmax &s = p.softmax;
    Func logit = p.logits.logit(), mix = p.outputs[0].output;
    const Var vector("vector"), inner("inner"), chunk("chunk"), pair("pair");

    p.score.compute_root().reorder_storage(i, j, b);
    logit.compute_root()
        .reorder_storage(i, j, b)
        .split(i, vector, i, lanes)
        .reorder(i, j, vector)
        .vectorize(i);
    if (plain.defined()) logit.specialize(plain);
    if (context.spec.fp8)
        for (Func scale : {p.operands.key_scale, p.operands.value_scale}) scale.compute_root();

    for (Func f : {s.block_peak, s.peak, s.decay, s.block_sum, p.outputs[1].output, p.outputs[2].output})
        f.compute_root().vectorize(i, lanes);
    s.peak.update().vectorize(i, lanes);
    for (Func f : {s.last_peak, s.total}) f.compute_root().vectorize(i, lanes).update().vectorize(i, lanes);
    for (Func f : {s.block_peak, s.block_sum})
        f.update().split(i, vector, i, lanes).reorder(i, vector, s.rj).vectorize(i).unroll(vector);
    s.weight.compute_root().reorder_storage(i, j, b).split(i, vector, i, lanes).reorder(i, vector, j);
    s.weight.vectorize(i).unroll(vector);
    if (layout != Layout::floats) {
        Func paired = store_in_pairs(s.share, s.block_mix, pair);
        paired.compute_root().reorder_storage(pair, i, j, b).bound(pair, 0, 2).reorder(pair, i, j);
        paired.vectorize(i, lanes).unroll(pair);
    } else if (context.spec.fp8) {
        s.share.compute_root().reorder_storage(i, j, b).reorder(i, j).vectorize(i, lanes);
    }

    mix.split(d, chunk, d, kChunk).split(d, d, inner, step).split(i, vector, i, lanes);
    mix.vectorize(i).unroll(vector).unroll(inner);
    s.mix.compute_at(mix, vector).vectorize(i).update().vectorize(i);
    s.block_mix.reorder_storage(i, d, b);
    if (layout == Layout::tiles) {
        tile_matmul(p.score, i, context.tiling.rows, j, p.rd);
        tile_matmul(s.block_mix.compute_at(mix, chunk), i, context.tiling.rows, d, s.rj);
        return;
    }
    Func scores = p.score.in();
    scores.compute_root().reorder_storage(i, j, b).split(j, j, inner, step).split(i, vector, i, lanes);
    scores.reorder(i, vector, inner, j).vectorize(i).unroll(vector).unroll(inner);
    multiply_in_registers(p.score.compute_at(scores, j), j, p.rd, layout, lanes);
    multiply_in_registers(s.block_mix.compute_at(mix, d), d, s.rj, layout, lanes);
}

const Registered<AttentionSchedule> prefill("cpu_prefill", {choose, apply});

}  // namespace
}  // namespace halation::cpu
