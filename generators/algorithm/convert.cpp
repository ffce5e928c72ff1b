#include "generators/algorithm/convert.h"

#include "generators/algorithm/formats/fp8.h"

namespace halation::algorithm {
using namespace Halide;

ConvertRows::ConvertRows(const Spec &spec) {
    const Param<int> token("token"), head("head"), request_tokens("request_tokens"), channels("channels"),
        from_type("from_type");
    const auto at = [&](const Expr &channel) {
        return std::vector<Expr>{channel, head, token % request_tokens, token / request_tokens};
    };
    const Expr present = d < channels, from_f32 = from_type == int{HALATION_F32},
               from_fp8 = from_type == int{HALATION_F8_E4M3FN};
    const Expr widens = !from_f32 && !from_fp8;
    const ImageParam bytes = tensor(UInt(8), 4, "fp8_rows", 0);
    const Row fp8_row = [&](const Expr &channel) { return guarded(present && from_fp8, bytes(at(channel))); };
    row(d, i) = guarded(from_fp8, fp8_format(Fp8Kind::e4m3fn(), true).decode(fp8_row, d, {Float(32)}),
                        guarded(from_f32, guarded(present, tensor(Float(32), 4, "f32_rows", 0)(at(d))),
                                f32(guarded(present, tensor(spec.type, 4, "rows", 0)(at(d))))));
    outputs = {{"new_rows", at(d), cast(spec.type, row(d, i)), present && !widens, spec.key_dim, 1, 0, false},
               {"new_f32_rows", at(d), row(d, i), present && widens, spec.key_dim, 1, 0, false}};
}

}  // namespace halation::algorithm
