#include "generators/algorithm/screen.h"

#include "generators/algorithm/mask.h"
#include "generators/algorithm/visibility.h"

namespace halation::algorithm {
using namespace Halide;
using internal::kScreenGroup;
using internal::MaskForm;

namespace {

// A hidden key counts 0, and an untouched one 1, or its own bit if the mask is being packed. A biased one
// counts more than all of a group's others can.
constexpr int kBiased = 1 << 14;

ImageParam mask_in_form(const AttentionInputs &in, MaskForm form, bool aligned) {
    if (form == MaskForm::any) return in.bool_mask;
    const Type type = form == MaskForm::bytes ? UInt(8) : form == MaskForm::halves ? UInt(16) : Float(32);
    return tensor(type, 4, "mask", 0, aligned);
}

// A bit for each of the word's bytes that is not 0, in a third of the instructions of a test for each.
Expr shown_of_four(const Expr &word) {
    const Expr tops = (((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) & Expr(0x80808080U);
    // The product moves bits 7, 15, 23 and 31 to the top four.
    return cast<int>(tops * 0x00204081 >> 28);
}

}  // namespace

KeyScreen::KeyScreen(const Spec &spec, const Expr &height, MaskForm form, bool aligned, int groups,
                     int rows_at_once)
    : rd(0, kScreenGroup, "rd"), ri(0, rows_at_once, "ri") {
    const AttentionInputs in(spec, {1, kScreenGroup});
    const ImageParam mask = mask_in_form(in, form, aligned);
    const DistinctRows distinct(in, spec, mask);
    const Expr last_row = min(height, in.q_len * in.group - in.first_row) - 1;
    const Expr row = min(distinct.row_for(b * rows_at_once + i), last_row);
    rb = RDom(0, distinct.number_of(last_row) / rows_at_once + 1, "rb");

    const Expr group = min(in.first_key / kScreenGroup + j, (in.key_end - 1) / kScreenGroup),
               key = group * kScreenGroup + d;
    const Expr rest = visible_keys(in, spec, key).rest;
    if (spec.packs_masks() && form == MaskForm::bytes && !rest.defined() &&
        !hiding_of_variant(spec).by_head) {
        // Such a mask's rows differ only by token (may_pack_mask), so they need no division to find.
        const Expr token = min(in.token(0) + b * rows_at_once + i, in.token(last_row));
        rd = RDom(0, kScreenGroup / 4, "rd");
        element(d, j, i, b) = tensor(UInt(32), 4, "mask_fours", 0, aligned)(group * (kScreenGroup / 4) + d,
                                                                            token, in.head(0), in.request);
        term(d, j, i, b) = shown_of_four(element(d, j, i, b)) << (4 * d);
    } else {
        Expr bias = 0.F;
        if (form != MaskForm::any) {
            element(d, j, i, b) = taken_at(mask(place_in_mask(in, key)), i, row);
            bias = bias_of_element(in, element(d, j, i, b));
        } else if (spec.has_masks()) {
            bias = guarded(in.mask_type != 0, taken_at(mask_bias(in, spec, key), i, row));
        }
        const Expr counted =
            select(hides(bias), 0, is_zero(bias), spec.packs_masks() ? Expr(1) << d : 1, kBiased);
        term(d, j, i, b) = rest.defined() ? select(taken_at(rest, i, row), counted, 0) : counted;
    }

    of_row(j, i, b) = 0;
    of_row(j, i, b) += term(rd, j, i, b);
    of_step(j, b) = 0;
    of_step(j, b) += of_row(j, ri, b);
    sum(j) = 0;
    sum(j) += of_step(j, rb);
    const Expr terms =
        rb.x.extent() * (rows_at_once * (spec.packs_masks() ? (1 << kScreenGroup) - 1 : kScreenGroup));
    const Expr state =
        select(sum(i) != 0, internal::kSomeShown, 0) | select(sum(i) != terms, internal::kSomeChanged, 0);
    outputs = {{"key_groups",
                {first_group + i, list},
                cast<uint8_t>(state),
                Internal::const_true(),
                0,
                groups,
                0,
                false}};
    if (!spec.packs_masks()) return;
    over = RDom(0, groups, 0, rows_at_once, 0, rb.x.extent(), "r");
    bits(j, i, b) = undef<uint16_t>();
    bits(in.first_key / kScreenGroup + over.x, over.z * rows_at_once + over.y, list) =
        cast<uint16_t>(of_row(over.x, over.y, over.z));
    describe_tensor(bits.output_buffer(), 0);
    outputs.emplace_back(bits);
}

}  // namespace halation::algorithm
