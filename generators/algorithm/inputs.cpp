#include "generators/algorithm/inputs.h"

#include "halation/halation.h"

namespace halation::algorithm {
using Halide::Float;

void describe_tensor(Halide::OutputImageParam buffer, int dense, bool aligned) {
    for (int n = 0; n < buffer.dimensions(); n++)
        buffer.dim(n).set_min(0).set_stride(n == dense ? Expr(1) : Expr());
    // For the tile back end this also promises that every other stride is a multiple of 16 bytes.
    if (aligned) buffer.set_host_alignment(16);
}

ImageParam tensor(Type type, int rank, const std::string &name, int dense, bool aligned) {
    ImageParam image(type, rank, name);
    describe_tensor(image, dense, aligned);
    return image;
}

Expr float_at_top(const Expr &word, const Expr &type) {
    using Halide::reinterpret;
    // Masks choose the type, since a select would put a branch around every conversion.
    const auto ones_if = [](const Expr &condition) {
        return Halide::cast<uint32_t>(select(condition, -1, 0));
    };
    const Expr from_f16 =
        reinterpret<uint32_t>(f32(reinterpret(Float(16), Halide::cast<uint16_t>(word >> 16))));
    const Expr kept = ones_if(type == int{HALATION_F32}) | ones_if(type == int{HALATION_BF16}) << 16;
    return reinterpret<float>((word & kept) | (from_f16 & ones_if(type == int{HALATION_F16})));
}

PerHead::PerHead(const std::string &name) : halves(tensor(Halide::UInt(16), 2, name)), type(name + "_type") {}

Expr PerHead::of(const Expr &head, const Expr &present) const {
    return float_at_top(guarded(present, Halide::cast<uint32_t>(halves(1, head)) << 16 | halves(0, head)),
                        type);
}

namespace {

ImageParam rows_in(const CacheFormat &format, const Spec &spec, const std::string &name, int dense) {
    ImageParam rows = tensor(format.word_type, 5, name, dense, !spec.general);
    if (!spec.general && spec.tuned_formats != nullptr && format.has_scales())
        rows.set_host_alignment(spec.tuned_formats->alignment);
    return rows;
}

ImageParam block_scales(const Spec &spec, const std::string &name) {
    const bool are_floats = spec.has_block_scales() && spec.tuned_formats->scale_type == HALATION_F32;
    ImageParam scales = tensor(are_floats ? Float(32) : Halide::UInt(8), 4, name, 0);
    if (spec.has_block_scales() && !spec.general) scales.set_host_alignment(4);
    return scales;
}

}  // namespace

CacheInputs::CacheInputs(const Spec &spec)
    : k(rows_in(spec.k_format, spec, "k", 0)),
      v(rows_in(spec.v_format, spec, "v", spec.takes_blocked() ? -1 : 0)),
      k_scale(tensor(Float(32), 3, "k_scale")),
      v_scale(tensor(Float(32), 3, "v_scale")),
      k_block_scale(block_scales(spec, "k_block_scale")),
      v_block_scale(block_scales(spec, "v_block_scale")),
      key_dim("key_dim", spec.k_format.word_type, spec),
      value_dim("value_dim", spec.v_format.word_type, spec) {
    for (Param<int> *divisor : {&page_size, &key_run, &value_run}) divisor->set_min_value(1);
}

SparseInputs::SparseInputs()
    : key_ranges(tensor(Halide::Int(32), 2, "key_ranges", 0)),
      key_lists(tensor(Halide::Int(32), 3, "key_lists", 0)),
      block_lists(tensor(Halide::Int(32), 1, "block_lists", 0)) {
    entry_keys.set_min_value(1);
}

AttentionInputs::AttentionInputs(const Spec &spec, const Tiling &tiling)
    : CacheInputs(spec),
      q(tensor(spec.query_format.word_type, 4, "q", 0, !spec.general)),
      q_rope(tensor(spec.query_format.word_type, 4, "q_rope", 0, !spec.general)),
      q_scale(tensor(Float(32), 3, "q_scale")),
      page_table(tensor(Halide::Int(32), 2, "page_table", 0)),
      bool_mask(tensor(Halide::UInt(8), 4, "bool_mask")),
      f32_mask(tensor(Float(32), 4, "f32_mask")),
      half_mask(tensor(Halide::UInt(16), 4, "half_mask")),
      keys(spec.has(internal::kSkipping) ? screened_keys(*this, tiling.key_block)
                                         : range_of_keys(*this, tiling.key_block)) {
    group.set_min_value(1);
    key_begin.set_min_value(0);
    if (spec.has(internal::kKeyLists)) keys = listed_keys(*this, tiling.key_block, keys);
    if (spec.variant)
        for (const Type &type : spec.variant->tensor_types)
            variant_tensors.push_back(tensor(type, 4, "variant" + std::to_string(variant_tensors.size()), 0));
}

}  // namespace halation::algorithm
