#include "schedules/cpu/decode_products.h"

#include "generators/cpu/amx.h"

namespace halation::cpu {
using namespace Halide;

namespace {

constexpr int kTileRows = 16;
// One turn of a loop takes so many keys: of the sum of values, and of a copy for AMX.
constexpr int kValueKeys = 2, kCopiedKeys = 8;

// On Intel's processors, which those with AMX are, two f32 products take less time than one of a pair.
bool multiplies_pairs(const ScheduleContext &context) {
    const Isa isa = Isa::named(context.target);
    return isa.bf16_dot && !isa.amx && context.spec.cache_type() == BFloat(16);
}

// Half of the registers hold sums: so many vectors for each row.
int sums_of_row(const Isa &isa, int rows) { return largest_power_of_two(isa.registers / 2 / rows); }

// A loop whose turns each read so many channels prefetches as many bytes.
void prefetch_in_step(const Stage &stage, const RVar &loop, const CacheFormat &format, int channels) {
    const int bytes = format.words_for(channels) * format.word_type.bytes();
    prefetch_next_block(stage, loop, (bytes + internal::kLineBytes - 1) / internal::kLineBytes);
}

void vectorize_decoding(Func channels, const CacheFormat &format, int parted_lanes, int width) {
    if (format.is_packed()) width = std::min(width, kPackedRun);
    channels.vectorize(d, parted_lanes > 0 ? parted_lanes : width).unroll(d);
}

// Each lane sums its own channels; the lanes of a vector of scores are then added all at once.
void score_in_vectors(AttentionPipeline &p, const ScheduleContext &context, bool prefetches) {
    const Isa isa = Isa::named(context.target);
    const int lanes = isa.lanes, pairs = multiplies_pairs(context) ? 2 : 1;
    const int keys = std::min(sums_of_row(isa, context.tiling.rows), 4);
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
    if (prefetches) prefetch_in_step(products, chunk, context.spec.k_format, keys * kChunk);
    p.operands.keys.converted.compute_at(partial, step).bound_extent(d, 2 * lanes).unroll(j);
    vectorize_decoding(p.operands.keys.converted, context.spec.k_format,
                       Staging::of(context).parted_key_lanes(), 2 * lanes);

    add_lanes_of_scores(p.score, r_lane, lanes);
}

void mix_in_vectors(AttentionPipeline &p, const ScheduleContext &context, bool prefetches) {
    const Isa isa = Isa::named(context.target);
    const int lanes = isa.lanes, width = std::min(sums_of_row(isa, context.tiling.rows) * lanes, kChunk);
    OnlineSoftmax &s = p.softmax;
    Func mix = p.outputs[0].output;
    const Var chunk("chunk"), vector("vector"), lane("lane");
    const RVar keys("r_keys"), key("r_key");
    mix.split(d, chunk, d, kChunk).split(d, d, vector, width).split(vector, vector, lane, lanes);
    mix.reorder(lane, vector, i, d, chunk).vectorize(lane).unroll(vector).unroll(i).unroll(d);
    s.mix.compute_at(mix, vector).vectorize(d).update().vectorize(d);
    s.block_mix.compute_at(mix, d).vectorize(d, lanes).unroll(d).unroll(i);
    Stage sum = s.block_mix.update();
    // Unrolled, LLVM would load the bytes of a word of nibbles one by one.
    const bool in_nibbles = context.spec.v_format.words < context.spec.v_format.channels;
    const int turn_keys = in_nibbles ? lanes : kValueKeys;
    sum.split(d, vector, lane, lanes).split(s.rj, keys, key, turn_keys);
    sum.reorder(lane, i, vector, key, keys).vectorize(lane).unroll(i).unroll(vector);
    if (!in_nibbles) sum.unroll(key);
    if (prefetches) prefetch_in_step(sum, keys, context.spec.v_format, turn_keys * width);
    vectorize_decoding(p.operands.values.converted.compute_at(s.block_mix, key), context.spec.v_format,
                       Staging::of(context).parted_value_lanes(), width);
}

}  // namespace

void stage_for_vectors(ScheduleContext &context, int rows, int keys) {
    const Isa isa = Isa::named(context.target);
    require_multiple("logit", "keys", keys, isa.lanes);
    Staging &staging = Staging::choose(context, Layout::in_place, rows, keys);
    if (multiplies_pairs(context)) staging.keep_bf16_queries();
    // Narrower vectors widen bf16 in one instruction as it is.
    if (isa.lanes > 4) staging.part_even_and_odd(isa.lanes);
}

void multiply_in_vectors(AttentionPipeline &p, const ScheduleContext &context, int prefetch) {
    score_in_vectors(p, context, prefetch != 0);
    mix_in_vectors(p, context, prefetch != 0);
}

void stage_for_tiles(ScheduleContext &context, int rows, int keys) {
    if (rows != kTileRows || context.spec.cache_type() != BFloat(16))
        throw std::invalid_argument("score: cpu_decode on AMX takes 16 rows, and a bf16 cache");
    require_multiple("score", "keys", keys, kChunk);
    Staging::choose(context, Layout::tiles_in_place, rows, keys);
}

// A tile's rows must be evenly spaced, and a page table's are not. So a chunk of some keys or values is
// copied just before it is multiplied, and never leaves the first-level cache.
void multiply_in_tiles(AttentionPipeline &p, int prefetch) {
    OnlineSoftmax &s = p.softmax;
    Func mix = p.outputs[0].output;
    const Var chunk("chunk"), inner("inner"), pair("pair");
    const auto copy_in = [&](Func copy, const Func &product, int unrolled) {
        copy.compute_at(product, RVar(kTileSumLoop)).vectorize(d).split(j, j, inner, unrolled).unroll(inner);
        if (prefetch > 0) prefetch_next_block(copy, j, prefetch);
    };

    // Keys are the left operand, which need not be in pairs. The scores then come out transposed.
    Func transposed = p.score.in(), by_row = transposed.in();
    tile_matmul(p.score.compute_root().reorder_storage(i, j, b), i, kTileRows, j, p.rd);
    copy_in(p.operands.keys.converted, p.score, kCopiedKeys);
    by_row.compute_root().split(j, j, inner, kTileRows).reorder(inner, i, j).vectorize(inner).unroll(i);
    transposed.compute_at(by_row, j).vectorize(i).unroll(j);

    s.rounded_weight.compute_root().vectorize(j, kChunk);
    mix.split(d, chunk, d, kChunk).reorder(d, i, chunk).vectorize(d);
    s.mix.compute_at(mix, i).vectorize(d).update().vectorize(d);
    tile_matmul(s.block_mix.compute_at(mix, chunk), d, kChunk, i, s.rj, kTileRows);
    Func paired = store_in_pairs(p.operands.values.converted, s.block_mix, pair, 1);
    copy_in(paired.bound(pair, 0, 2).unroll(pair), s.block_mix, kCopiedKeys / 2);
}

}  // namespace halation::cpu
