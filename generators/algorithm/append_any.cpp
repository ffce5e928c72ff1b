#include "generators/algorithm/append_any.h"

namespace halation::algorithm {
using namespace Halide;

namespace {

void write_where(const Func &output, RDom &over, const Expr &wanted, const std::vector<Expr> &at,
                 const Expr &value) {
    over.where(wanted);
    output(std::vector<Var>(at.size())) = undef(value.type());
    output(at) = value;
    describe_tensor(output.output_buffer(), 0);
}

}  // namespace

FitScales::FitScales(const Spec &spec) : AppendInputs(spec), rd(0, spec.key_dim, "rd") {
    const FormatInputs &given = FormatInputs::of_keys();
    const Expr largest_code = any_format(given, [](const Expr & /*channel*/) { return Expr(1.F); }).largest;
    const CacheFormat of_scales = any_scale_format(given);
    size(d) = guarded(d < cache.key_dim.count, magnitude_bits(f32(new_k(d, head, token))));

    reach() = 0;
    reach() = max(reach(), select(size(rd) < kInfinityBits, size(rd), 0));
    scale() = scale_for(reinterpret<float>(reach()), largest_code * of_scales.largest, cache.k_scale);

    block_reach(b) = 0;
    block_reach(b) = max(block_reach(b), select(given.block_of(rd) == b, size(rd), 0));
    over = RDom(0, 4, 0, select(given.has_block_scales(), given.blocks, 0), "r");
    const Row fitted = [&](const Expr & /*block*/) {
        return strict_float(reinterpret<float>(block_reach(over.y)) / (largest_code * abs(scale())));
    };
    const Expr bytes = select(given.scale_type == int{HALATION_F32}, 4, 1);
    write_where(block_scales, over, in_cache && over.x < bytes,
                place.in_block_scales(over.y * bytes + over.x), of_scales.encode(fitted, over.x));
    outputs = {Scatter(block_scales),
               {"new_k_scale", place.in_scales(), scale(), in_cache && compute_scales != 0, 0, 1, -1, false}};
}

WriteCodes::WriteCodes(const Spec &spec, int bytes_in_step) : AppendInputs(spec) {
    const FormatInputs &given = FormatInputs::of_keys();
    const Expr bytes = Param<int>("row_bytes");
    // An exact quotient, so that every target stores the same bytes.
    quotient(d) = strict_float(f32(new_k(d, head, token)) / cache.k_scale(place.in_scales()));
    const Row channels = [&](const Expr &channel) {
        return Expr(quotient(clamp(channel, 0, cache.key_dim.count - 1)));
    };
    const Row scale_of = [&](const Expr &channel) {
        return select(given.has_block_scales(),
                      any_block_scale(given, cache.k_block_scale, place, given.block_of(channel)), 1.F);
    };
    over = RDom(0, bytes_in_step, 0, (bytes + bytes_in_step - 1) / bytes_in_step, "r");
    const Expr byte = over.y * bytes_in_step + over.x;
    write_where(codes, over, in_cache && byte < bytes, {byte, place.slot, 0, place.head, place.page},
                any_format(given, scale_of).encode(channels, byte));
}

}  // namespace halation::algorithm
