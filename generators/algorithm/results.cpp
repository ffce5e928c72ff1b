#include "generators/algorithm/results.h"

namespace halation::algorithm {
using namespace Halide;

namespace {

Expr is_past_padding(const Expr &channel, const Spec &spec) {
    return spec.joins_rope() ? 0 <= channel / spec.rope_dim : Internal::const_true();
}

}  // namespace

Scatter::Scatter(const std::string &name, const std::vector<Expr> &at, const Expr &value, const Expr &where,
                 int channels, int rows, int dense, bool aligned)
    : output(name), over(channels > 0 ? RDom(0, channels, 0, rows, "r") : RDom(0, rows, "r")) {
    std::map<std::string, Expr> element{{i.name(), channels > 0 ? over.y : over.x}};
    if (channels > 0) element[d.name()] = over.x;
    over.where(Internal::substitute(element, where));
    std::vector<Expr> indices;
    indices.reserve(at.size());
    for (const Expr &index : at) indices.push_back(Internal::substitute(element, index));
    output(std::vector<Var>(at.size())) = undef(value.type());
    output(indices) = Internal::substitute(element, value);
    describe_tensor(output.output_buffer(), dense, aligned);
}

std::vector<Scatter> store_result(const Normalized &normalized, const AttentionInputs &in, const Spec &spec,
                                  const Expr &where, const Expr &first_channel, int channels, int rows) {
    const Expr channel = first_channel + d, token = in.first_token + in.token(i);
    const Expr wanted = where && in.is_row(i);
    return {{"out",
             {channel, in.head(i), token, in.request},
             cast(spec.type, normalized.result),
             wanted && in.value_dim.holds(channel) && is_past_padding(channel, spec),
             channels,
             rows,
             0,
             !spec.general},
            {"lse",
             {in.head(i), token, in.request},
             normalized.lse_bits,
             wanted && in.has_lse != 0 && first_channel <= 0,
             0,
             rows,
             -1,
             false}};
}

PartialStates::PartialStates()
    : mix(tensor(Float(32), 3, "partial_mix", 0, true)),
      peak(tensor(Float(32), 2, "partial_peak", 0)),
      total(tensor(Float(32), 2, "partial_total", 0)) {}

std::vector<Scatter> store_state(const State &state, const AttentionInputs &in, const Spec &spec,
                                 const Expr &first_channel, int rows) {
    const Expr wanted = in.partial >= 0 && in.is_row(i), channel = first_channel + d;
    return {{"partial_mix",
             {channel, i, in.partial},
             state.mix,
             wanted && is_past_padding(channel, spec),
             spec.value_dim,
             rows,
             0,
             true},
            {"partial_peak", {i, in.partial}, state.peak, wanted, 0, rows, 0, false},
            {"partial_total", {i, in.partial}, state.total, wanted, 0, rows, 0, false}};
}

}  // namespace halation::algorithm
