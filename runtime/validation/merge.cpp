#include "runtime/validation/cache.h"
#include "runtime/validation/validation.h"

namespace halation::internal {

MergeCall read_merge(const halation_merge_args &args) {
    const Argument outs("outs", args.outs, Pointers::required), lses("lses", args.lses, Pointers::required),
        out("out", args.out, Pointers::required), lse("lse", args.lse, Pointers::required);
    expect_option("args.reserved", args.reserved, 0, "0");
    outs.expect(kQueryTypes, 4, 4, "[N, T, H, D]");
    outs.expect_extent(0, 0, kMaxLength, "number of states");
    outs.expect_extent(2, 1, kMaxLength, "number of heads");
    outs.expect_extent(3, 1, kMaxHeadDim, "head dimension");
    expect_rows("outs", outs[1], outs[2]);
    lses.expect(only(HALATION_F32), {outs[0], outs[1], outs[2]}, "[N, T, H]", LastStride::any);
    out.expect(only(outs.type()), {outs[1], outs[2], outs[3]}, "[T, H, D]");
    out.expect_writable({&outs, &lses});

    MergeCall call{};
    call.type = outs.type();
    call.outs = outs.view<4>({3, 2, 1, 0});
    call.lses = lses.view<3>({2, 1, 0});
    call.out = out.view<3>({2, 1, 0});
    call.states = outs[0];
    call.tokens = outs[1];
    call.heads = outs[2];
    call.value_dim = outs[3];
    call.lse_unit = read_lse_base(args.lse_base);
    if (lse.present()) {
        lse.expect(only(HALATION_F32), {call.tokens, call.heads}, "[T, H]", LastStride::any);
        lse.expect_writable({&outs, &lses, &out});
        call.lse = lse.view<2>({1, 0});
        call.has_lse = 1;
    }
    return call;
}

}  // namespace halation::internal
