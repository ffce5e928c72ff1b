// Most attention kernels on a GPU take 16-bit queries, and write results of the same type. So that F32 and
// FP8 queries can use every one of them, a small launch first converts those into the workspace, and for F32
// another widens the result.
#pragma once
#include "runtime/abi/features.h"

namespace halation::internal {

// False for 16-bit queries, and for F32 keys or values, which no kernel takes.
bool may_stage_queries(const AttentionCall &call);

struct StagedQueries {
    AttentionCall call;  // for the attention kernels
    std::array<ConvertCall, 2>
        before;  // of the queries and of their rope. One that has no tokens is not needed
    ConvertCall after;
    size_t workspace_bytes = 0;  // that the rows take, from its start

    StagedQueries(const AttentionCall &given, void *workspace);
};

}  // namespace halation::internal
