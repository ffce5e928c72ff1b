#include "generators/cpu/parts.h"

#include <numeric>

#include "generators/algorithm/screen.h"
#include "generators/algorithm/visibility.h"
#include "runtime/abi/head_dims.h"

namespace halation::cpu {
using namespace Halide;

namespace {

// `locate` rounds its keys up to a multiple of this. The launcher's buffers are whole cache lines.
constexpr int kLocatedKeys = 8;
// Keys are packed so many at a time.
constexpr int kPackedKeys = 16;

// NOLINTNEXTLINE(cert-err58-cpp)
const Var x{"x"}, y{"y"}, xi{"xi"}, yi{"yi"}, pair{"pair"}, chunk{"chunk"};

// Said so that the compiler knows that it is a multiple of `unit`, and small.
Expr extent(const std::string &name, int unit = 1) {
    return clamp(Param<int>(name) / unit, 1, (1 << 16) / unit) * unit;
}

// Schedules `to`, whose value at (x, y) comes from `rows` at (y, x), `width` of its vectors at a time.
void transpose_in_registers(Func to, Func rows, int lanes, int width) {
    const Var along = rows.args()[0], across = rows.args()[1];
    to.split(x, x, xi, width, width == lanes ? TailStrategy::RoundUp : TailStrategy::ShiftInwards);
    to.split(y, y, yi, lanes, TailStrategy::RoundUp).reorder(xi, yi, x, y).vectorize(xi).unroll(yi);
    std::vector<Var> storage = rows.args();
    std::swap(storage[0], storage[1]);
    rows.compute_at(to, x).reorder_storage(storage).vectorize(along).unroll(across);
}

Expr in_strides(const Expr &index, const ImageParam &tensor, int dimension) {
    return cast<int64_t>(index) * cast<int64_t>(tensor.dim(dimension).stride());
}

Type float_type(int32_t type) {
    return type == HALATION_BF16 ? BFloat(16) : Float(type == HALATION_F16 ? 16 : 32);
}

}  // namespace

std::string short_name(const Type &type) {
    return (type.is_bfloat() ? "bf" : "f") + std::to_string(type.bits());
}

Parts::Parts(const ScheduleContext &context)
    : isa_(Isa::named(context.target)),
      spec_(context.spec),
      tiling_(context.tiling),
      layout_(Staging::of(context).layout()),
      query_type_(Staging::of(context).query_type()),
      key_unit_(Staging::of(context).key_unit()),
      parted_key_lanes_(Staging::of(context).parted_key_lanes()),
      parted_value_lanes_(Staging::of(context).parted_value_lanes()) {
    spec_.addressing = Addressing::either;
    spec_.rope_dim = 0;
    spec_.softcap = spec_.biases = true;
    // The launcher steps through the blocks itself.
    spec_.abilities &= ~(internal::kKeyLists | internal::kSkipping);
    tiling_.exp2 = polynomial_exp2(5);
}

Part Parts::locate(bool listed) const {
    return {
        listed ? "locate_listed" : "locate", [*this, listed] {
            Spec spec = spec_;
            if (listed) spec.abilities |= internal::kKeyLists;
            const AttentionInputs in(spec, tiling_);
            const Place place = place_of_key(in, spec);
            Func found("found"), pages("new_key_pages"), slots("new_key_slots"), numbers("new_key_numbers");
            found(j, b) =
                Tuple(by_reciprocals(place.page), by_reciprocals(place.slot), by_reciprocals(in.keys.key));
            found.compute_root().bound_storage(j, internal::kMostBlockKeys).vectorize(j, kLocatedKeys);
            pages(j) = found(j, 0)[0];
            slots(j) = found(j, 0)[1];
            numbers(j) = found(j, 0)[2];

            const Place first_head{found(j, 0)[0], found(j, 0)[1], 0};
            const auto offsets = [](const std::string &name, const ImageParam &cache, std::vector<Expr> at) {
                Expr sum = cast<int64_t>(0);
                for (int n = 0; n < cache.dimensions(); n++) sum += in_strides(at[n], cache, n);
                Func f(name);
                f(j) = by_reciprocals(sum);
                return f;
            };
            const std::vector<Func> outputs{
                numbers, pages, slots, offsets("new_key_offsets", in.k, first_head.in_k(0, in, spec_)),
                offsets("new_value_offsets", in.v, first_head.in_v(0, in, spec_))};
            const Expr height = (extent("height") + kLocatedKeys - 1) / kLocatedKeys * kLocatedKeys;
            for (Func f : outputs) write_to_scratch(f.vectorize(j, kLocatedKeys), {height});
            return Pipeline(outputs);
        }};
}

Part Parts::gather_keys(bool in_chunks) const {
    const int bytes = spec_.cache_type().bytes(), run = internal::kRunBytes / bytes;
    return {(in_chunks ? "gather_key_chunks_" : "gather_keys_") + std::to_string(bytes * 8),
            [*this, run, in_chunks] {
                const CacheInputs in(spec_);
                Func runs("runs"), to("to");
                runs(x, y, j) = row_element("key", spec_.cache_type(), x + in_strides(y, in.k, 2), j);
                to(x, y, j) = runs(x, y, j);
                write_to_scratch(to, {run, extent("width", run) / run, extent("height")});
                const int together = in_chunks ? kChunk / run : 1;
                to.output_buffer().dim(1).set_extent(extent("channels", run * together) / run);
                // A chunk's runs are put together in registers, and stored as one.
                to.split(y, chunk, y, together, TailStrategy::RoundUp).vectorize(x).vectorize(y);
                runs.compute_at(to, chunk).vectorize(x).unroll(y);
                return Pipeline(to);
            }};
}

Part Parts::gather_values() const {
    return {"gather_values_" + std::to_string(spec_.cache_type().bits()), [*this] {
                const CacheInputs in(spec_);
                Func to("to");
                to(d, j) = row_element("value", spec_.cache_type(), in_strides(d, in.v, 0), j);
                write_to_scratch(to, {extent("width"), extent("height")});
                to.output_buffer().dim(0).set_extent(extent("channels"));
                return Pipeline(to);
            }};
}

Part Parts::gather_value_runs() const {
    const int bytes = spec_.cache_type().bytes(), run = internal::kRunBytes / bytes;
    return {"gather_value_runs_" + std::to_string(bytes * 8), [*this, run] {
                const CacheInputs in(spec_);
                Func runs("runs"), to("to");
                runs(j, d, chunk) =
                    row_element("value", spec_.cache_type(), j + in_strides(d, in.v, 0), chunk * run);
                to(x, y, chunk) = runs(y, x, chunk);
                write_to_scratch(to, {extent("width", run), run, extent("height", run) / run});
                to.output_buffer().dim(0).set_extent(extent("channels", run));
                transpose_in_registers(to, runs, run, std::min(run * isa_.lanes / 4, kChunk));
                return Pipeline(to);
            }};
}

Part Parts::load_queries(int32_t type) const {
    const bool is_fp8 = internal::is_fp8(type);
    return {"load_queries_" + (is_fp8 ? "e4m3fn" : short_name(float_type(type))) + "_as_" +
                short_name(query_type_),
            [*this, type, is_fp8] {
                Spec spec = spec_;
                spec.query_format =
                    is_fp8 ? fp8_format(Fp8Kind::e4m3fn(), true) : plain_format(float_type(type));
                spec.abilities |= internal::kQueryScale;
                Tiling tiling = tiling_;
                tiling.operand = query_type_;
                const AttentionInputs in(spec, tiling);
                const Operands x = read_operands(in, spec, tiling);
                Func to("to");
                to(d, i) = is_fp8 && query_type_ == Float(32) ? x.queries.converted(d, i) * x.query_scale(i)
                                                              : x.queries.converted(d, i);
                write_to_scratch(to, {extent("width", kChunk), extent("height")});
                to.output_buffer().dim(1).set_stride(Param<int>("key_chunks") * kChunk);
                to.vectorize(d, std::max(isa_.lanes, 8));
                return Pipeline(to);
            }};
}

Part Parts::scale_blocks(int32_t type) const {
    return {"scale_blocks_" + std::to_string(type), [type] {
                const CacheFormat format = scale_format_of(type);
                const Place place = located_key(Param<int>("kv_head"));
                const ImageParam scales = tensor(format.word_type, 4, "from_block_scale", 0);
                const Row words = [&](const Expr &block) { return scales(place.in_block_scales(block)); };
                Func to("to");
                to(x, j) = with_short_nan(format.decode(words, x, {Float(32)}) *
                                          tensor(Float(32), 3, "from_scale")(place.in_scales()));
                const Expr blocks = FormatInputs::of_source().blocks;
                write_to_scratch(to, {blocks, extent("height")});
                to.output_buffer().dim(1).set_stride(internal::kFactorStride);
                for (const int lanes : {8, 4})
                    to.specialize(blocks >= lanes).vectorize(x, lanes, TailStrategy::ShiftInwards);
                return Pipeline(to);
            }};
}

Part Parts::bound_keys(const std::string &variant) const {
    return {"bound_keys" + variant, [*this] {
                const KeyBounds seen = visible_keys(AttentionInputs(spec_, tiling_), spec_, 0);
                Func first("new_first_keys"), last("new_last_keys");
                first(i) = seen.first;
                last(i) = seen.last;
                const Expr height = extent("height");
                for (const Func &f : {first, last}) write_to_scratch(f, {height});
                return Pipeline({first, last});
            }};
}

Part Parts::screen(const std::string &variant, internal::MaskForm form) const {
    return {"screen" + std::to_string(static_cast<int>(form)) + variant, [*this, form] {
                KeyScreen screen(spec_, Param<int>("height"), form, false, internal::kScreenedGroups, 1);
                const int groups = isa_.lanes / 4;
                screen.sum.compute_root()
                    .vectorize(j, groups)
                    .update()
                    .reorder(j, screen.rb)
                    .vectorize(j, groups);
                screen.of_step.compute_at(screen.sum, j).vectorize(j).update().vectorize(j);
                screen.of_row.compute_at(screen.sum, j).vectorize(j);
                screen.of_row.update().atomic().vectorize(screen.rd).vectorize(j);
                return Pipeline(screen.outputs.front().output);
            }};
}

Func Parts::cache_rows(internal::Storage storage) const {
    const FormatInputs &given = FormatInputs::of_source();
    CacheFormat format = spec_.has_own_format ? spec_.k_format : elements_of(storage, given);
    if (takes_block_scales(storage))
        format = in_blocks(format, [&given, factors = factors_of("from")](const Expr &channel) {
            // A run of channels meets at most two blocks, so a vector needs no gather.
            const Expr block = given.block_of(channel / kPackedRun * kPackedRun);
            return select(channel < (block + 1) * given.block_channels, factors(block),
                          factors(min(block + 1, given.blocks - 1)));
        });
    Func rows("rows");
    rows(d, j) = from_cache("from", format, tiling_.operand);
    return rows;
}

std::string Parts::packing(internal::Storage storage) const {
    return std::to_string(tiling_.key_block) + (key_unit_ == kChunk ? "_by_chunks_" : "_") +
           (spec_.has_own_format ? spec_.format_name : kStorageNames.at(static_cast<size_t>(storage))) +
           "_as_" + short_name(tiling_.operand);
}

// AMX's blocks are long, and its folds stop after the chunk that holds the last key.
Expr Parts::packed_keys() const {
    if (key_unit_ != kChunk) return tiling_.key_block;
    return clamp((Param<int>("height") + kChunk - 1) / kChunk, 1, tiling_.key_block / kChunk) * kChunk;
}

Part Parts::pack_keys(internal::Storage storage) const {
    return {"pack_" + packing(storage), [*this, storage] {
                Func to("to");
                to(d, j, chunk) = cache_rows(storage)(chunk * kChunk + d, j);
                write_to_scratch(to, {kChunk, tiling_.key_block, extent("width", kChunk) / kChunk});
                to.output_buffer().dim(1).set_extent(packed_keys());
                const int lanes =
                    storage > internal::Storage::fp8 ? std::min(2 * isa_.lanes, kPackedRun) : 2 * isa_.lanes;
                // Stores that miss the first-level cache are much faster when they follow each other.
                to.split(j, j, yi, std::gcd(tiling_.key_block, kPackedKeys)).reorder(d, yi, chunk, j);
                to.vectorize(d, lanes).unroll(d);
                return Pipeline(to);
            }};
}

Part Parts::pack_values(internal::Storage storage) const {
    if (layout_ == Layout::floats) return pack_keys(storage);
    return {(layout_ == Layout::pairs ? "pack_pairs_" : "pack_tiles_") + packing(storage), [*this, storage] {
                const Func rows = cache_rows(storage);
                const auto bits = [&](const Expr &key) {
                    return cast<uint32_t>(reinterpret<uint16_t>(rows(chunk * kChunk + d, key)));
                };
                Func words("words"), to("to");
                words(d, j, chunk) = bits(2 * j) | bits(2 * j + 1) << 16;
                const Expr chunks = extent("width", kChunk) / kChunk;
                if (layout_ == Layout::pairs) {
                    to(d, j, chunk) = words(d, j, chunk);
                    write_to_scratch(to, {kChunk, tiling_.key_block / 2, chunks});
                    to.reorder(d, chunk, j).vectorize(d, isa_.lanes).unroll(d);
                } else {
                    to(x, y, j, chunk) = words(y, j * (kChunk / 2) + x, chunk);
                    write_to_scratch(to, {kChunk / 2, kChunk, tiling_.key_block / kChunk, chunks});
                    to.output_buffer().dim(2).set_extent(packed_keys() / kChunk);
                    transpose_in_registers(to, words, isa_.lanes, isa_.lanes);
                    to.reorder(chunk, j);
                }
                return Pipeline(to);
            }};
}

Part Parts::transpose() const {
    return {"transpose", [lanes = isa_.lanes] {
                const Expr width = extent("width", lanes), height = extent("height", lanes);
                ImageParam from = scratch(Float(32), "from", {1});
                from.dim(1).set_stride(width);
                Func rows("rows"), to("to");
                rows(x, y) = from(x, y);
                to(x, y) = rows(y, x);
                write_to_scratch(to, {height, width});
                transpose_in_registers(to, rows, lanes, lanes);
                return Pipeline(to);
            }};
}

std::optional<Part> Parts::arrange_queries() const {
    if (layout_ != Layout::in_place) return transpose();
    const int lanes = parted_key_lanes_;
    if (lanes == 0) return std::nullopt;
    return Part{"part_even_and_odd", [lanes] {
                    Func to("to");
                    to(x, pair, y) = scratch(Float(32), "from", {2, lanes})(pair, x, y);
                    write_to_scratch(to, {lanes, 2, extent("width") * extent("height") / (2 * lanes)});
                    return Pipeline(to.vectorize(x).unroll(pair));
                }};
}

std::optional<Part> Parts::arrange_state() const {
    if (layout_ != Layout::in_place && layout_ != Layout::tiles_in_place) return transpose();
    const int lanes = parted_value_lanes_;
    if (lanes == 0) return std::nullopt;
    return Part{"join_even_and_odd", [lanes] {
                    Func to("to");
                    to(pair, x, y) = scratch(Float(32), "from", {lanes, 2})(x, pair, y);
                    write_to_scratch(to, {2, lanes, extent("width") * extent("height") / (2 * lanes)});
                    return Pipeline(to.vectorize(x).unroll(pair));
                }};
}

// A variant that changes logits has another gain.
std::string Parts::gain() const { return spec_.variant != nullptr && spec_.variant->logit ? "_varied" : ""; }

Part Parts::join() const {
    return {"join" + gain(), [*this] {
                const Tiling tiling{1, kAllTerms, Float(32), tiling_.exp2};
                MergeSplits merge(AttentionInputs(spec_, tiling), spec_, tiling, internal::kMaxKeyDim);
                fold_all_terms(merge.softmax, merge.pieces, isa_.lanes);
                const State &end = merge.softmax.end;
                Func mix("new_state_mix"), peak("new_state_peak"), total("new_state_total");
                mix(d, i) = end.mix;
                peak(i) = end.peak;
                total(i) = end.total;
                write_to_scratch(mix.split(d, chunk, d, kChunk).vectorize(d, isa_.lanes),
                                 {Param<int>("value_chunks") * kChunk, 1});
                for (Func f : {merge.softmax.block_mix, merge.softmax.mix}) f.compute_at(mix, chunk);
                merge.softmax.block_mix.unroll(d).update().unroll(d);
                for (const Func &f : {peak, total}) write_to_scratch(f, {1});
                return Pipeline({mix, peak, total});
            }};
}

Part Parts::finish(int32_t type) const {
    return {"finish_" + short_name(float_type(type)) + gain(), [*this, type] {
                Spec spec = spec_;
                spec.type = float_type(type);
                const AttentionInputs in(spec_, tiling_);
                const Expr channels = Param<int>("value_chunks") * kChunk;
                ImageParam mix = scratch(Float(32), "state_mix", {1});
                mix.dim(1).set_stride(channels);
                const State state{scratch(Float(32), "state_peak", {})(i),
                                  scratch(Float(32), "state_total", {})(i), mix(d, i)};
                Normalized normalized = finish_attention(state, in, spec_, tiling_);
                for (Func f : {normalized.sink_logit, normalized.log_total, normalized.factor})
                    f.compute_root().vectorize(i, isa_.lanes, TailStrategy::RoundUp);
                std::vector<Scatter> outputs = store_result(normalized, in, spec, i < Param<int>("height"), 0,
                                                            internal::kMaxKeyDim, internal::kFinishRows);
                Scatter &out = outputs.front();
                shorten(out.output, channels);
                // LLVM would divide by the group again for each vector of a row.
                for (Expr &index : out.output.function().update(0).args()) index = by_reciprocals(index);
                out.output.update().allow_race_conditions().vectorize(out.over.x, std::max(isa_.lanes, 8));
                return Pipeline({out.output, outputs.back().output});
            }};
}

}  // namespace halation::cpu
