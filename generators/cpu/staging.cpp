#include "generators/cpu/staging.h"

#include "generators/cpu/instructions.h"

namespace halation::cpu {
using namespace Halide;

namespace {

static_assert(internal::kEmptyPeak == kLowestPeak);
// What a block's weights may add up to in a hopeful fold, over all the rows. Each is 1 at the peak.
constexpr float kMostHopefulWeight = 1 << 20;

void lay_out_densely(OutputImageParam buffer, const std::vector<Expr> &extents) {
    Expr stride = 1;
    for (int n = 0; n < buffer.dimensions(); n++) {
        buffer.dim(n).set_min(0).set_stride(stride);
        if (n + 1 < buffer.dimensions()) stride = Internal::simplify(stride * extents.at(n));
    }
}

Row words_of(const std::string &name, Type type, const Expr &row) {
    const ImageParam rows = scratch(type, name + "_rows", {}),
                     offsets = scratch(Int(64), name + "_offsets", {});
    // A call to an image would take 32-bit indices only.
    return [=](const Expr &word) {
        return Internal::Load::make(rows.type(), rows.name(), offsets(row) + cast<int64_t>(word), {},
                                    rows.parameter(), Internal::const_true(), {});
    };
}

// The lanes of a vector share two words, and each shifts its own nibble out of one.
Expr nibble_of_run(const Row &bytes, const Expr &n) {
    const auto word = [&](int offset) {
        const Row of_run = [&](const Expr &byte) {
            return bytes(n / kPackedRun * (kPackedRun / 2) + offset + byte);
        };
        return reinterpret<uint32_t>(as_bytes(plain_format(Float(32))).decode(of_run, 0, {Float(32)}));
    };
    return cast<uint16_t>(select(n % kPackedRun < 8, word(0), word(4)) >> cast<uint32_t>(n % 8 * 4) & 15);
}

}  // namespace

ImageParam scratch(Type type, const std::string &name, const std::vector<int> &inner_extents) {
    ImageParam image(type, static_cast<int>(inner_extents.size()) + 1, name);
    lay_out_densely(image, {inner_extents.begin(), inner_extents.end()});
    return image;
}

void write_to_scratch(const Func &output, const std::vector<Expr> &extents) {
    lay_out_densely(output.output_buffer(), extents);
    for (int n = 0; n < output.dimensions(); n++) output.output_buffer().dim(n).set_extent(extents.at(n));
}

Expr row_element(const std::string &name, Type type, const Expr &channel, const Expr &row) {
    return words_of(name, type, row)(channel);
}

Expr from_cache(const std::string &name, const CacheFormat &format, Type to, const Expr &row) {
    return format.decode(words_of(name, format.word_type, row), d, {to, true, nullptr, nibble_of_run});
}

Row factors_of(const std::string &name) {
    const ImageParam factors = scratch(Float(32), name + "_factors", {internal::kFactorStride});
    return [=](const Expr &block) { return factors(block, j); };
}

Place located_key(const Expr &head) {
    const auto located = [](const std::string &name) {
        return unsafe_promise_clamped(scratch(Int(32), name, {})(j), 0, Int(32).max() - 1);
    };
    return {located("key_pages"), located("key_slots"), head};
}

Staging &Staging::choose(ScheduleContext &context, Layout layout, int rows, int key_block) {
    if (rows < 1 || rows > 256 || key_block < 1 || key_block > internal::kMostBlockKeys)
        throw std::invalid_argument("score: a tile has 1 to 256 rows and 1 to 512 keys, not " +
                                    std::to_string(rows) + " and " + std::to_string(key_block));
    const bool narrow = layout != Layout::in_place && layout != Layout::floats;
    if (narrow && context.spec.type != BFloat(16))
        throw std::invalid_argument("score: dot product instructions multiply bf16 only");
    context.tiling = {rows, key_block, narrow ? BFloat(16) : Float(32),
                      narrow ? short_exp2(Isa::named(context.target)) : polynomial_exp2(4)};
    if (context.spec.takes_any_format() ||
        (context.spec.tuned_formats != nullptr && (layout != Layout::in_place || context.spec.rope_dim > 0)))
        throw std::invalid_argument(
            "keys: a CPU kernel for FP8 that packs takes every format; only one that reads "
            "in place, and is not for MLA, may be compiled for a certain pair");
    // The launcher copies whatever a pipeline cannot read where it lies.
    context.spec.general = true;
    context.spec.abilities |= internal::kBlockedLayout | internal::kKeyRanges | internal::kKeyLists |
                              internal::kSkipping | internal::kTokenScales;
    // The parts that all kernels share take ALiBi and masks to be one option.
    context.spec.biases = context.spec.has_alibi() || context.spec.has_masks();
    context.stepwise = std::make_shared<Staging>(layout, context.spec, context.tiling);
    return of(context);
}

Staging &Staging::of(const ScheduleContext &context) {
    auto *staging = dynamic_cast<Staging *>(context.stepwise.get());
    if (staging == nullptr) throw std::invalid_argument("a CPU schedule must call cpu::Staging::choose");
    return *staging;
}

Staging::Staging(Layout layout, const Spec &spec, Tiling tiling)
    : layout_(layout),
      spec_(spec),
      tiling_(std::move(tiling)),
      bf16_queries_(tiling_.operand.is_bfloat()),
      key_unit_(tiling_.key_block) {
    key_chunks.set_min_value(1);
    value_chunks.set_min_value(1);
}

int Staging::parted(const CacheFormat &format) const {
    return format.word_type == BFloat(16) && !spec_.has_own_format ? parted_lanes_ : 0;
}

Expr Staging::in_place(const std::string &side, Type to) const {
    CacheFormat format = side == "key" ? spec_.k_format : spec_.v_format;
    if (spec_.has_block_scales() && format.has_scales())
        format = in_blocks(format, [factors = factors_of(side), this](const Expr &channel) {
            return factors(channel / spec_.tuned_formats->block_channels);
        });
    const Type type = format.word_type;
    // Each key has a second entry in the tables of offsets, for the chunks that lie in MLA's second cache.
    const Expr row = layout_ == Layout::tiles_in_place
                         ? j + clamp(d / kChunk + 1 - first_part_chunks_, 0, 1) * tiling_.key_block
                         : Expr(j);
    const int lanes = side == "key" ? parted_key_lanes() : parted_value_lanes();
    Expr value = lanes > 0 ? every_other(row_element(side, type, d, row), d / lanes % 2 == 1)
                           : from_cache(side, format, to, row);
    if (!prefetch_) return value;
    const int line = std::min(kChunk, internal::kLineBytes / type.bytes()), keys = tiling_.key_block;
    const Expr turn = side == "key" ? j * key_chunks * (kChunk / line) + d / line
                                    : (key_chunks * (kChunk / line) + d / line) * keys + j;
    return with_prefetch(value, listed_line(turn), d % line == 0);
}

void Staging::stage_scales(Operands &operands) const {
    const AttentionInputs &in = *inputs_;
    const Place place = located_key(in.kv_head);
    const auto scale = [&](const Func &f, const CacheFormat &format, const FormatInputs &side,
                           const ImageParam &scales) {
        if (!format.has_scales()) return;
        const Expr per_token = scales.dim(0).stride() != 0 || scales.dim(2).stride() != 0;
        // Weights are rounded to bf16 in a short way, which a NaN with low bits set would not survive.
        const Expr given =
            with_short_nan(guarded(per_token, scales(place.in_scales()), scales(0, in.kv_head, 0)));
        // Beside block scales, it is among the factors.
        f(j, b) = packs_any_format()
                      ? select(side.has_block_scales(), 1.F, given * fp8_format(side.fp8, false).shortfall)
                      : given * format.shortfall;
    };
    scale(operands.key_scale, spec_.k_format, FormatInputs::of_keys(), in.k_scale);
    scale(operands.value_scale, spec_.v_format, FormatInputs::of_values(), in.v_scale);
}

KeySource Staging::keys(const ItemInputs &item) {
    const Expr key = scratch(Int(32), "key_numbers", {})(j);
    return {item.blocks, key, clamp(key, item.key_begin, item.key_end - 1), false,
            Param<int>("untouched") != 0};
}

Operands Staging::operands(const AttentionInputs &in) {
    inputs_.emplace(in);
    const int rows = tiling_.rows, keys = tiling_.key_block;
    const Type type = tiling_.operand;
    Operands x{Operand("queries"), {}, Operand("keys"), {}, Operand("values")};
    if (!spec_.has_block_scales()) stage_scales(x);
    if (layout_ == Layout::in_place) {
        ImageParam queries = scratch(query_type(), "tile_queries", {1});
        queries.dim(1).set_stride(key_chunks * kChunk);
        x.queries.converted(d, i) = queries(d, i);
    } else if (layout_ == Layout::floats) {
        x.queries.converted(d, i) = scratch(type, "tile_queries", {rows})(i, d);
    } else {
        x.queries.converted(d, i) = scratch(type, "tile_queries", {2, rows})(d % 2, i, d / 2);
    }
    if (reads_in_place()) {
        x.keys.converted(d, j, b) = in_place("key", query_type());
        x.values.converted(d, j, b) = in_place("value", type);
        return x;
    }
    x.keys.converted(d, j, b) = scratch(type, "block_keys", {kChunk, keys})(d % kChunk, j, d / kChunk);
    if (layout_ == Layout::floats)
        x.values.converted(d, j, b) =
            scratch(type, "block_values", {kChunk, keys})(d % kChunk, j, d / kChunk);
    else if (layout_ == Layout::pairs)
        x.values.converted(d, j, b) =
            scratch(type, "block_values", {2, kChunk, keys / 2})(j % 2, d % kChunk, j / 2, d / kChunk);
    else
        x.values.converted(d, j, b) = scratch(type, "block_values", {kChunk, kChunk, keys / kChunk})(
            j % kChunk, d % kChunk, j / kChunk, d / kChunk);
    return x;
}

State Staging::start() {
    const bool by_rows = reads_in_place();
    ImageParam mix = scratch(Float(32), "state_mix", {tiling_.rows});
    if (by_rows) mix.dim(1).set_stride(value_chunks * kChunk);
    return start_ = {scratch(Float(32), "state_peak", {})(i), scratch(Float(32), "state_total", {})(i),
                     by_rows ? mix(d, i) : mix(i, d)};
}

std::vector<Scatter> Staging::store(const State &end) {
    Func peak("new_state_peak"), total("new_state_total"), mix("new_state_mix");
    peak(i) = end.peak;
    total(i) = end.total;
    for (const Func &f : {peak, total}) write_to_scratch(f, {tiling_.rows});
    if (reads_in_place()) {
        mix(d, i) = end.mix;
        write_to_scratch(mix, {value_chunks * kChunk, tiling_.rows});
    } else {
        mix(i, d) = end.mix;
        write_to_scratch(mix, {tiling_.rows, value_chunks * kChunk});
    }
    return {Scatter(mix), Scatter(peak), Scatter(total)};
}

Func Staging::add_scores(const Func &score) {
    Func sum("new_scores");
    sum(j) = scratch(Float(32), "scores", {})(j) + score(j, 0);
    write_to_scratch(sum, {tiling_.key_block});
    return sum;
}

void Staging::add_hopeful_fold(Parameters &parameters) {
    has_hopeful_fold_ = true;
    is_hopeful_ = parameters.integer("hopeful", 0) != 0;
}

// Any peak gives the same softmax, so long as no weight overflows. These weights are floats, so a large one
// is as exact as a small one.
void Staging::keep_peak(AttentionPipeline &pipeline) const {
    const OnlineSoftmax &softmax = pipeline.softmax;
    redirect(softmax.peak, softmax.block_peak.name(), [](const std::vector<Expr> &) { return kHidden; });
    const RDom row(0, tiling_.rows, "row");
    Func weights("weights_of_tile"), folded("new_folded");
    weights() += softmax.block_sum(row, 0);
    weights.compute_root().update().atomic().vectorize(row);
    // As bits, a NaN is too large as well.
    const Expr fits = reinterpret<uint32_t>(weights()) < bits_of(kMostHopefulWeight);
    const auto only_if_it_fits = [&](const Func &output, const Expr &before) {
        Expr &after = output.function().definition().values().front();
        after = select(fits, after, before);
    };
    only_if_it_fits(pipeline.outputs[0].output, start_.mix);
    only_if_it_fits(pipeline.outputs[2].output, start_.total);
    folded(i) = cast<int>(fits);
    write_to_scratch(folded, {1});
    pipeline.outputs.emplace_back(folded);
}

Expr Staging::is_scaled() const { return scales_first(*inputs_, spec_); }

Expr Staging::prepare(AttentionPipeline &pipeline, int key_unit) const {
    require_multiple("score", "keys", tiling_.key_block, key_unit);
    key_unit_ = key_unit;
    const AttentionInputs &in = *inputs_;
    take_one_block(pipeline.softmax);
    if (is_hopeful_) keep_peak(pipeline);
    shorten(pipeline.score, key_chunks * kChunk);

    if (Func slope = pipeline.logits.slope; slope.defined()) slope.compute_root().vectorize(i);
    // Each row's bounds are worked out once, for all the blocks.
    const Logits &logits = pipeline.logits;
    for (const auto &[bound, name] :
         {std::pair{logits.first_visible, "first_keys"}, {logits.last_visible, "last_keys"}})
        bound.function().definition().values().front() = scratch(Int(32), name, {})(i);

    // LLVM cannot lift a division out of a guard, so it would find a row's token again for each key.
    std::vector<Func> steps = logits.steps;
    if (logits.slope.defined()) steps.push_back(logits.slope);
    for (const Func &step : steps) {
        Expr &value = step.function().definition().values().front();
        value = by_reciprocal_of(in.group, value);
    }

    const OnlineSoftmax &softmax = pipeline.softmax;
    const Expr units = (Param<int>("seen_keys") + key_unit - 1) / key_unit;
    const Expr keys = Internal::simplify(clamp(units, 1, tiling_.key_block / key_unit) * key_unit);
    for (const Func &f : {softmax.block_peak, softmax.block_sum, softmax.block_mix}) shorten(f, keys);
    if (spec_.variant != nullptr && spec_.variant->logit) return {};

    // The compiler may round a specialization differently, and which one a row gets depends on its tile.
    const Expr may_vary = Param<int>("chunk_invariant") == 0;
    Expr plain = keys <= Param<int>("plain_keys") && !changes_every_logit(in, spec_) && may_vary;
    for (const Func &f : {softmax.block_peak, softmax.weight})
        redirect(f, logits.logit().name(), [&](const std::vector<Expr> &at) {
            Expr score = pipeline.score(at);
            // Strict, or a weight would come from the unrounded product and the peak from the rounded one.
            if (pipeline.operands.key_scale.defined())
                score = strict_float(score * pipeline.operands.key_scale(at[0], at[2]));
            return select(plain, select(is_scaled(), strict_float(score * in.scale), score),
                          logits.logit()(at));
        });
    return plain;
}

}  // namespace halation::cpu
