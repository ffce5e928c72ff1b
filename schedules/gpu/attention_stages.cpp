#include "schedules/gpu/attention_stages.h"

#include <cmath>
#include <numeric>

#include "generators/backend/error.h"
#include "runtime/abi/call.h"
#include "runtime/abi/kernel_table.h"

namespace halation::gpu {
using namespace algorithm;
using Halide::MemoryType;

void choose_tiling(ScheduleContext &context, int rows, int keys, int warps, int resident) {
    Parameters &parameters = context.parameters;
    if (rows < 1 || keys < 1 || warps < 1) throw tile::ScheduleError("rows, keys and warps must be positive");
    // With 8, the running sums are hardly ever rescaled.
    context.tiling = {rows, keys, context.spec.type, tile::exp2,
                      static_cast<float>(parameters.integer("slack", 8))};
    if (parameters.integer("f16_products", 0) != 0) {
        if (!context.spec.fp8 || context.spec.has_own_format)
            throw tile::ScheduleError("f16_products needs an FP8 cache, whose numbers all fit f16");
        context.tiling.operand = Halide::Float(16);
    }
    context.tiling.largest_short_cap = 128;  // then a logit is off by less than 1e-4
    const tile::Architecture &chip = tile::Architecture::named(context.target);
    context.tiling.nibble_of = [](const Row &bytes, const Expr &n) {
        return tile::nibble_of(bytes(n / 2), n % 2);
    };
    if (chip.has(tile::kE4m3Conversion)) context.tiling.from_e4m3 = tile::from_e4m3;
    if (chip.has(tile::kE4m3fnuzConversion)) context.tiling.from_e4m3fnuz = tile::from_e4m3fnuz;
    if (chip.has(tile::kE2m1Conversion)) context.tiling.from_e2m1 = tile::from_e2m1;
    // Its error, times a large logit, would show beside the rounding of f16 weights.
    if (chip.has(tile::kPreciseTanh) && context.spec.type.is_bfloat())
        context.tiling.tanh = tile::native_tanh;
    context.tiling.expects_options = parameters.integer("expect_options", 0) != 0;
    context.tiles.warps = warps;
    context.tiles.resident_blocks = parameters.integer("resident", resident);
    context.tiles.recomputes_indices = parameters.integer("recompute", 0) != 0;

    const bool narrow = rows <= internal::kMostNarrowRows;
    const auto in_blocks = [&](const char *name, int otherwise) {
        return (parameters.integer(name, otherwise) + keys - 1) / keys;
    };
    context.dealing.item_cost = in_blocks("item_cost", narrow ? 32 : 128);
    context.dealing.split_cost = in_blocks("split_cost", narrow ? 128 : 768);
    context.dealing.least_share = in_blocks("least_share", narrow ? 32 : 256);
    context.dealing.busy_percent = parameters.integer("busy_percent", 100);
    context.dealing.suited_keys = parameters.integer("suited_keys", 0);
    context.dealing.mixed_heads = parameters.integer("mixed_heads", 0);
    context.dealing.least_keys = parameters.integer("least_keys", 0);
    context.dealing.parks_plan = parameters.integer("park_plan", 0) != 0;
    // Either way a lane has all of its loads in flight at once.
    context.dealing.broad_merge =
        tile::text("rows=4,pieces=4,channels=", std::gcd(context.spec.value_dim, 128));
    // A wide tile has too many deep parts, and too few broad ones to keep its warps busy.
    if (parameters.integer("middle_merge", 0) != 0)
        context.dealing.middle_merge =
            narrow ? "rows=1,pieces=16,channels=64" : "rows=2,pieces=8,channels=128";
    context.dealing.deep_merge = tile::text(
        "rows=1,channels=", parameters.integer("merge_channels", context.spec.value_dim > 128 ? 32 : 16),
        ",pieces=", parameters.integer("merge_pieces", 32));
}

void place_softmax(OnlineSoftmax &s, Normalized &normalized, ScheduleContext &context) {
    s.mix.compute_root().update().reorder(d, i, s.rb);
    for (Func fold : {s.total, s.last_peak, s.last_unit})
        if (fold.defined()) fold.compute_root().update().reorder(i, s.rb).compute_with(s.mix.update(), s.rb);
    for (Func stage : {s.block_peak, s.peak, s.decay, s.weight, s.block_unit, s.unit, s.rounded_weight,
                       s.block_sum, s.block_mix})
        if (stage.defined()) stage.compute_at(s.mix, s.rb);
    for (const Func &scan : {s.peak, s.unit})
        if (scan.defined()) context.tiles.carry(scan);
    for (Func stage : {normalized.sink_logit, normalized.log_total, normalized.factor})
        if (stage.defined()) stage.compute_root();
}

namespace {

void place_keys(AttentionPipeline &p, ScheduleContext &context) {
    KeySource &keys = p.keys;
    const Halide::LoopLevel each_block(p.softmax.mix, p.softmax.rb);
    if (keys.consecutive || p.logits.tests_gaps) context.tiles.usually_true(p.logits.logit());
    if (keys.start.defined()) keys.start.compute_at(each_block);
    if (p.logits.mask_words.defined()) p.logits.mask_words.compute_at(each_block);
    if (p.logits.tests_gaps) {
        // Each warp counts a block's gaps with a lane on each few keys, and then seldom has to test its own.
        const int lanes =
            std::gcd(context.tiling.key_block, tile::Architecture::named(context.target).warp_size);
        context.tiles.spread(keys.entry.compute_at(each_block), j, {lanes});
        keys.gaps.compute_at(each_block);
    } else if (keys.number.defined()) {
        keys.number.compute_at(each_block);
    }
}

void place_decoding(AttentionPipeline &p, const Copies &copies, ScheduleContext &context) {
    const bool is_any = context.spec.takes_any_format();
    for (Func shared : p.operands.for_decoding) {
        shared.compute_at(p.softmax.mix, p.softmax.rb).store_in(MemoryType::GPUShared);
        if (shared.dimensions() < 3) continue;
        if (is_any) {
            context.tiles.keep_rolled(
                shared.bound(d, 0, context.spec.key_dim / internal::kLeastBlockChannels));
            continue;
        }
        // A lane has a key, whose scales it loads by the word. The second product wants two keys' in one.
        const int keys = context.tiling.key_block,
                  lanes = std::gcd(keys, tile::Architecture::named(context.target).warp_size);
        context.tiles.spread(shared.reorder_storage(j, d, b), j,
                             {lanes, 1, 1, std::gcd(keys / lanes, context.tiles.warps)});
    }
    // Decoding every format is so much code that it should be there once.
    for (const Func &copy : copies.cache)
        if (is_any) context.tiles.keep_rolled(copy);
}

constexpr int kPiece = 8;  // elements of an operand, which are 16 bytes

// So many lanes have each row, a piece at a time. The rows go to the rest of the lanes, and then to the
// warps.
void spread_rows(const Func &stage, const Halide::Var &row, int lanes, int warps, ScheduleContext &context) {
    context.tiles.spread(stage, d, {lanes, kPiece});
    context.tiles.spread(stage, row,
                         {tile::Architecture::named(context.target).warp_size / lanes, 1, lanes, warps});
}

void spread_queries(const Func &rows, ScheduleContext &context) {
    const int in_warp = tile::Architecture::named(context.target).warp_size / 8;
    spread_rows(rows, i, 8, std::gcd(context.tiling.rows / in_warp, context.tiles.warps), context);
}

void place_query_range(QueryRange &range, ScheduleContext &context) {
    for (Func &size : range.sizes) spread_queries(size.compute_root(), context);
    for (Func &largest : range.largest) largest.compute_root();
    range.exponent.compute_root().store_in(MemoryType::GPUShared);
}

}  // namespace

Copies place_stages(AttentionPipeline &p, ScheduleContext &context) {
    OnlineSoftmax &softmax = p.softmax;
    Operands &x = p.operands;
    place_softmax(softmax, p.normalized.value(), context);
    p.score.compute_at(softmax.mix, softmax.rb);
    for (Func &step : p.logits.steps) step.compute_at(softmax.mix, softmax.rb);
    p.logits.first_visible.compute_root();
    p.logits.last_visible.compute_root();
    if (p.logits.slope.defined() && context.tiling.expects_options) p.logits.slope.compute_root();
    place_keys(p, context);
    for (Func constant : p.logits.constants) constant.compute_root();
    for (Func of_row : {p.logits.row_unit, p.logits.row_rest})
        if (of_row.defined()) of_row.compute_root();
    if (!p.logits.constants.empty() || p.logits.row_rest.defined())
        context.tiles.usually_true(p.logits.steps.front());
    // A user may round a quotient down to choose a bucket, and must get the same one as on a CPU.
    for (const Func &stage : p.logits.of_variant) context.tiles.divide_exactly(stage);
    if (context.tiling.peak_slack > 0) context.tiles.usually_unscaled(softmax.mix);

    Copies copies{{x.queries.stored}, {x.keys.stored}};
    if (x.rope_keys.stored.defined()) {
        copies.queries.push_back(x.rope_queries.stored);
        copies.cache.push_back(x.rope_keys.stored);
    }
    if (context.spec.rope_dim == 0) copies.cache.push_back(x.values.stored);
    copies.cache.insert(copies.cache.end(), x.stored_beside.begin(), x.stored_beside.end());
    // A copy moves whole pieces, and a packed row or a row of scales may end inside one.
    for (Func &copy : copies.cache)
        if (copy.type().bytes() == 1 &&
            (context.spec.has_own_format || context.spec.tuned_formats != nullptr))
            copy.align_extent(d, context.spec.has_own_format ? internal::kRunBytes : 4);
    place_decoding(p, copies, context);
    if (x.query_range) place_query_range(*x.query_range, context);
    for (Func scale : {x.query_scale, x.result_scale})
        if (scale.defined()) scale.compute_root();
    for (const Func &scale : {x.key_scale, x.value_scale})
        if (scale.defined()) copies.cache.push_back(scale);
    for (Func &copy : copies.queries) copy.compute_root().store_in(MemoryType::GPUShared);
    for (Func &copy : copies.cache) copy.compute_at(softmax.mix, softmax.rb).store_in(MemoryType::GPUShared);
    // In the blocked layout it is a channel's keys that lie together: one by one in V, and by 16 bytes in K.
    if (context.spec.takes_blocked() && context.spec.rope_dim == 0) {
        x.values.stored.reorder_storage(j, d, b);
        context.tiles.cut_into_panels(x.keys.stored, internal::kRunBytes);
    }
    return copies;
}

void speculate_on_peak(AttentionPipeline &p, ScheduleContext &context) {
    tile::Speculation how{tile::plain_name(p.softmax.block_sum.name()), 1 << 24,
                          context.parameters.integer("spare_registers", 0) != 0};
    if (context.tiling.operand.is_bfloat()) {
        // No weight then passes the slack, however it was rounded.
        how.exact_limit = std::min(how.limit, 0.99F * std::exp2(context.tiling.peak_slack));
    } else {
        // The largest f16 is only 16 times the peak's weight, which a thread's whole row would often pass.
        how.limit = 65504;
        how.witness_terms = 8;
        how.seeds_in_full = true;
    }
    context.tiles.speculate(p.softmax.peak, how);
}

void widen_into_shared(AttentionPipeline &p, ScheduleContext &context, bool keys_too) {
    // The lanes of a row span a part of `channels`.
    const auto widen = [&](Func converted, int channels) {
        converted.compute_at(p.softmax.mix, p.softmax.rb).store_in(MemoryType::GPUShared);
        spread_rows(converted, j, std::gcd(channels / kPiece, 16), context.tiles.warps, context);
    };
    const Spec &spec = context.spec;
    if (keys_too)
        widen(p.operands.keys.converted,
              spec.joins_rope() ? std::gcd(spec.key_dim, spec.value_dim) : spec.key_dim);
    if (!spec.v_format.has_scales()) return;
    if (p.operands.rope_keys.converted.defined()) widen(p.operands.rope_keys.converted, spec.rope_dim);
    if (spec.rope_dim == 0) widen(p.operands.values.converted, spec.value_dim);
}

void widen_in_producer(AttentionPipeline &p, Copies &copies, ScheduleContext &context, bool keys_too) {
    Operands &x = p.operands;
    const auto undo = [](Func f) {
        f.compute_inline().store_in(MemoryType::Auto).function().schedule().bounds().clear();
    };
    const auto drop = [&](const Func &copy) {
        const auto is_it = [&](const Func &other) { return other.name() == copy.name(); };
        copies.cache.erase(std::remove_if(copies.cache.begin(), copies.cache.end(), is_it),
                           copies.cache.end());
        undo(copy);
    };
    std::vector<Operand> widened;
    if (keys_too) widened.push_back(x.keys);
    if (x.rope_keys.stored.defined()) widened.push_back(x.rope_keys);
    if (context.spec.rope_dim == 0) widened.push_back(x.values);
    for (Operand &operand : widened) {
        if (operand.stored.type() == context.tiling.operand) continue;
        drop(operand.stored);
        copies.cache.push_back(
            operand.converted.compute_at(p.softmax.mix, p.softmax.rb).store_in(MemoryType::GPUShared));
    }
    for (const Func &copy : x.stored_beside) drop(copy);
    for (const Func &factors : x.for_decoding) undo(factors);
}

void convert_queries_into_shared(AttentionPipeline &p, ScheduleContext &context, bool from_registers) {
    for (Operand queries : {p.operands.queries, p.operands.rope_queries}) {
        if (!queries.stored.defined()) continue;
        spread_queries(queries.converted.compute_root().store_in(MemoryType::GPUShared), context);
        if (from_registers) spread_queries(queries.stored.store_in(MemoryType::Auto), context);
    }
}

void hold_queries(AttentionPipeline &p) {
    for (Func held : {p.operands.queries.converted, p.operands.rope_queries.converted})
        if (held.defined()) held.compute_root();
}

}  // namespace halation::gpu
