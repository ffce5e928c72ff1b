// The argument of an attention kernel: the call, and how this launch deals it out.
#pragma once
#include "runtime/abi/gpu_code.h"
#include "runtime/abi/work_item.h"

namespace halation::internal {

// Its strides fit 32 bits, which makes an address one instruction rather than four.
template <int Rank>
struct WorkspaceView {
    void *data;
    int32_t stride[Rank];
};

// An odd number and its inverse modulo 2^64. See device/counter.h.
struct Scramble {
    uint64_t factor, inverse;
};

struct AttentionLaunch : AttentionCall {
    // It serves the requests whose query rows, for one KV head, are in (fewest_rows, most_rows].
    int32_t fewest_rows, most_rows;
    // It shares no output with the launch before it, so it need not wait for that one to end.
    int32_t overlaps_previous;

    Divisor heads;         // kv_heads
    int32_t section_keys;  // how many keys, counted over all heads, stay in the L2 cache together
    int32_t may_split;
    // A gang of CTAs takes the same keys for neighbouring heads, which lie side by side in memory.
    Divisor gang;
    int32_t gangs;
    WorkCosts costs;

    // The workspace. Counters are kCounterStride words apart: first the tickets', then each CTA's.
    uint64_t *counters;
    Scramble scramble;
    WorkspaceView<3> partial_mix;  // two slots for each CTA
    WorkspaceView<2> partial_peak, partial_total;

    uint32_t box_starts;  // see generators/backend/compile.h; 0 if there are no maps
    TensorMap k_map, v_map;
};

// Keeps counters in different sectors of the cache.
constexpr int kCounterStride = 4;
// Shared memory that the work-item loop needs after the program's own.
constexpr int kLoopSharedBytes = 176;
// Merge and append kernels run this many independent warps in a CTA.
constexpr int kIndependentWarps = 4;

}  // namespace halation::internal
