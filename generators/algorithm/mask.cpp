#include "generators/algorithm/mask.h"

#include "generators/algorithm/visibility.h"
#include "halation/halation.h"

namespace halation::algorithm {
using namespace Halide;

std::vector<Expr> place_in_mask(const AttentionInputs &in, const Expr &key) {
    return {key, in.token(i), in.head(i), in.request};
}

Expr hides(const Expr &bias) {
    // Halide may turn a comparison of floats around, which would hide a NaN. So this compares bits.
    const int least = Internal::reinterpret_bits<int>(1e30F);
    const Expr negated = reinterpret<uint32_t>(bias) ^ Expr(uint32_t{1} << 31);
    return negated - least <= kInfinityBits - least;
}

Expr bias_of_element(const AttentionInputs &in, const Expr &element) {
    if (element.type().bytes() == 1) return select(element != 0, 0.F, kHidden);
    return element.type().is_float() ? element : float_at_top(cast<uint32_t>(element) << 16, in.mask_type);
}

Expr mask_bias(const AttentionInputs &in, const Spec &spec, const Expr &key) {
    const std::vector<Expr> at = place_in_mask(in, max(min(key, in.key_end - 1), 0));
    if (!spec.biases) return bias_of_element(in, in.bool_mask(at));
    return guarded(
        in.mask_type == int{HALATION_BOOL}, bias_of_element(in, in.bool_mask(at)),
        guarded(in.mask_type == int{HALATION_F32}, in.f32_mask(at), bias_of_element(in, in.half_mask(at))));
}

DistinctRows::DistinctRows(const AttentionInputs &in, const Spec &spec, const ImageParam &mask) : in_(in) {
    const internal::Hiding variant = hiding_of_variant(spec);
    by_head_ = mask.dim(2).extent() > 1 || Internal::make_bool(variant.by_head);
    by_token_ = mask.dim(1).extent() > 1 || Internal::make_bool(variant.has_gaps);
}

Expr DistinctRows::number_of(const Expr &row) const {
    return select(by_head_, row, by_token_, in_.token(row) - in_.token(0), 0);
}

Expr packed_mask_shows(Func &words, const AttentionInputs &in, const Spec &spec, const Tiling &tiling) {
    if (tiling.key_block % 32 != 0)
        throw std::invalid_argument("a packed mask needs blocks of a multiple of 32 keys");
    const ImageParam packed = tensor(Float(32), 3, "mask_words", 0);
    Param<int> list_stride("list_stride");
    list_stride.set_min_value(1);
    const Expr first = min(in.keys.start(b), in.key_end - 1) / 32;
    const Expr row = DistinctRows(in, spec, in.bool_mask).number_of(i);
    // A guard around a float is tested once for a tile, and one around an integer for each element.
    words(j, i, b) = guarded(in.mask_type != 0, guarded(in.keys.untouched, 0.F,
                                                        packed(first + j, row, in.first_key / list_stride)));
    return (reinterpret<uint32_t>(words(j / 32, i, b)) & cast<uint32_t>(1) << cast<uint32_t>(j % 32)) != 0;
}

}  // namespace halation::algorithm
