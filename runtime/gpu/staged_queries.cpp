#include "runtime/gpu/staged_queries.h"

#include "runtime/abi/work_item.h"

namespace halation::internal {

bool may_stage_queries(const AttentionCall &call) {
    return element_bytes(call.query_type) != 2 && !call.has_side_of(Storage::f32);
}

StagedQueries::StagedQueries(const AttentionCall &given, void *workspace) : call(given), before{}, after{} {
    if (call.type == HALATION_F32) call.type = call.has_side_of(Storage::f16) ? HALATION_F16 : HALATION_BF16;
    call.query_type = call.result_type = call.type;
    // Points a view at rows of its shape in the workspace.
    const auto stage = [&](View<4> &view, int32_t from_type) {
        const View<4> callers = view;
        const int32_t heads = view.extent[1], tokens = view.extent[2];
        int64_t stride = divide_up(view.extent[0], kRunBytes / 2) * int64_t{kRunBytes / 2};
        for (int n = 1; n < 4; n++) {
            view.stride[n] = view.extent[n] > 1 ? stride : 0;
            stride *= view.extent[n];
        }
        view.data = static_cast<char *>(workspace) + workspace_bytes;
        workspace_bytes += 2 * stride;
        return ConvertCall{call.type,      view,  callers, from_type,
                           view.extent[0], heads, tokens,  tokens * view.extent[3]};
    };
    before[0] = stage(call.q, given.query_type);
    if (call.rope_dim > 0) before[1] = stage(call.q_rope, given.query_type);
    if (given.result_type == HALATION_F32) after = stage(call.out, call.type);
}

}  // namespace halation::internal
