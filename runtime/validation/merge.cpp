#include <algorithm>

#include "runtime/validation/cache.h"
#include "runtime/validation/validation.h"

namespace halation::internal {
namespace {

Argument argument(const char *name, const halation_tensor &tensor) {
    return {name, tensor, Pointers::required};
}

// True if the two have their elements in the same places. `states` may have one more, outer dimension.
bool lies_like(const Argument &result, const Argument &states) {
    const int outer = states.rank() - result.rank();
    for (int n = 0; n < result.rank(); n++)
        if (result[n] > 1 && result.stride(n) != states.stride(outer + n)) return false;
    return true;
}

// True if the result starts where one of the states does.
bool starts_at_a_state(const Argument &result, const Argument &states) {
    if (!states.present() || states.empty()) return false;
    const int64_t distance =
        reinterpret_cast<intptr_t>(result.data()) - reinterpret_cast<intptr_t>(states.data());
    if (distance == 0 || states.rank() == result.rank() || states[0] == 1) return distance == 0;
    const int64_t step = states.stride(0) * element_bytes(states.type());
    return step != 0 && distance % step == 0 && distance / step > 0 && distance / step < states[0];
}

// A result may take the place of a state, but only exactly. Returns whether it does.
bool replaces_a_state(const Argument &result, std::initializer_list<const Argument *> all_states) {
    bool replaces = false;
    for (const Argument *states : all_states) {
        if (result.empty() || !starts_at_a_state(result, *states)) continue;
        if (!lies_like(result, *states))
            refuse(result.name(), " has the same data as a state of ", states->name(),
                   ", but other strides; a result that overlaps a state must be exactly that state");
        replaces = true;
    }
    return replaces;
}

void read_states(MergeCall &call, const Argument &outs, const Argument &lses) {
    outs.expect(kQueryTypes, 3, 4, "[N, T, H, D], or [T, H, D] for one state");
    const int token = outs.rank() - 3, head = token + 1, state = token - 1;
    static_assert(kBroadcast == -1);
    if (state != kBroadcast) outs.expect_extent(state, 0, kMaxLength, "number of states");
    outs.expect_extent(head, 1, kMaxLength, "number of heads");
    outs.expect_extent(head + 1, 1, kMaxKeyDim, "head dimension");
    expect_rows("outs", outs[token], outs[head]);
    lses.expect(only(HALATION_F32), Shape{outs.shape().extents, outs.shape().rank - 1},
                state != kBroadcast ? "[N, T, H]" : "[T, H]", LastStride::any);
    call.type = outs.type();
    call.outs = outs.view<4>({head + 1, head, token, state});
    call.lses = lses.view<3>({head, token, state});
    call.states = call.stacked = call.outs.extent[3];
    call.tokens = outs[token];
    call.heads = outs[head];
    call.value_dim = outs[head + 1];
}

View<3> one_out(const MergeCall &call, const Argument &out) {
    out.expect(only(call.type), {call.tokens, call.heads, call.value_dim}, "[T, H, D]");
    return out.view<3>({2, 1, 0});
}

View<2> one_lse(const MergeCall &call, const Argument &lse) {
    lse.expect(only(HALATION_F32), {call.tokens, call.heads}, "[T, H]", LastStride::any);
    return lse.view<2>({1, 0});
}

}  // namespace

MergeCall read_merge(const halation_merge_args &args) {
    const Argument outs = argument("outs", args.outs), lses = argument("lses", args.lses),
                   other_out = argument("other_out", args.other_out),
                   other_lse = argument("other_lse", args.other_lse), out = argument("out", args.out),
                   lse = argument("lse", args.lse);
    expect_option("args.reserved", args.reserved, 0, "0");
    MergeCall call{};
    read_states(call, outs, lses);
    if (other_out.present() || other_lse.present()) {
        call.other_out = one_out(call, other_out);
        call.other_lse = one_lse(call, other_lse);
        call.states++;
    }
    call.out = one_out(call, out);
    out.expect_writable({&lses, &other_lse});
    replaces_a_state(out, {&outs, &other_out});
    call.lse_unit = read_lse_base(args.lse_base);
    if (lse.present()) {
        call.lse = one_lse(call, lse);
        lse.expect_writable({&outs, &other_out, &out});
        call.lse_in_place = replaces_a_state(lse, {&lses, &other_lse}) ? 1 : 0;
        call.has_lse = 1;
    }
    return call;
}

}  // namespace halation::internal
