#include "generators/algorithm/merge.h"

namespace halation::algorithm {
using namespace Halide;

namespace {

Expr blocks_of(const Expr &count, int block) { return (count + block - 1) / block; }

}  // namespace

MergeSplits::MergeSplits(const AttentionInputs &in, const Spec &spec, const Tiling &tiling, int channels)
    : softmax(terms(in, spec, tiling, channels), State::empty(), tiling),
      normalized(finish_attention(softmax.end, in, spec, tiling)),
      outputs(store_result(normalized, in, spec, Internal::const_true(), channel_block * channels, channels,
                           tiling.rows)) {}

Terms MergeSplits::terms(const AttentionInputs &in, const Spec &spec, const Tiling &tiling, int channels) {
    // Pieces and rows past the last read the last again, so that no load is conditional.
    const Expr piece = b * tiling.key_block + j;
    const Expr slot = max(first_slot, in.partial + min(piece, pieces - 1) * slot_step);
    const Expr row =
        tiling.rows == 1 ? Expr(state_row) : state_row + min(i, in.q_len * in.group - in.first_row - 1);
    logit(j, i, b) = select(piece < pieces, states.peak(row, slot), kHidden);
    mass(j, i, b) = states.total(row, slot);
    value(d, j, i, b) = states.mix(channel_block * channels + d, row, slot);
    return {logit,  logit_gain(in, spec), blocks_of(pieces, tiling.key_block), value(d, j, i, b),
            Expr(), mass(j, i, b)};
}

MergeStates::MergeStates(Type type, const Tiling &tiling, int channels)
    : outs(tensor(type, 4, "outs", 0)),
      lses(tensor(Float(32), 3, "lses")),
      other_out(tensor(type, 3, "other_out", 0)),
      other_lse(tensor(Float(32), 2, "other_lse")),
      softmax(terms(tiling, channels), State::empty(), tiling),
      normalized(softmax.end, 1 / lse_unit, {}, lse_unit, tiling) {
    const Expr channel = channel_block * channels + d;
    outputs = {{"out",
                {channel, head, token},
                cast(type, normalized.result),
                channel < value_dim,
                channels,
                1,
                0,
                false},
               {"lse", {head, token}, normalized.lse_bits, writes_lse != 0, 0, 1, -1, false}};
}

Terms MergeStates::terms(const Tiling &tiling, int channels) {
    const Expr state = b * tiling.key_block + j, channel = channel_block * channels + d;
    const Expr lse = guarded(state < stacked, lses(head, token, state), other_lse(head, token));
    const Expr out =
        guarded(state < stacked, outs(channel, head, token, state), other_out(channel, head, token));
    // Libraries mark an empty state with either infinity.
    logit(j, i, b) =
        guarded(state < states, select(magnitude_bits(lse) == kInfinityBits, kHidden, lse), kHidden);
    // It may hold anything, NaN too, so it is not even read.
    value(d, j, i, b) = guarded(!is_hidden(logit(j, i, b)) && channel < value_dim, f32(out));
    return {logit, 1 / lse_unit, blocks_of(states, tiling.key_block), value(d, j, i, b), Expr(), Expr()};
}

}  // namespace halation::algorithm
