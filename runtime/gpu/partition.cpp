#include "runtime/gpu/partition.h"

#include <algorithm>

namespace halation::internal {
namespace {

// With more rounds of tiles than this, a ragged last round costs less than merging wide tiles would.
constexpr int64_t kMostRoundsToSplit = 4;
// Wider gangs gain no more locality.
constexpr int32_t kWidestGang = 32;

size_t counter_bytes(const Partition &plan) {
    return sizeof(uint64_t) * kCounterStride * (1 + (plan.may_split ? static_cast<size_t>(plan.ctas) : 0));
}

// The widest gang that divides every request's tiles and leaves at most 3% of the CTAs out.
int32_t widest_gang(int64_t tiles_divisor, int32_t capacity) {
    auto gang = static_cast<int32_t>(std::min<int64_t>({kWidestGang, capacity, tiles_divisor}));
    while (gang > 1 && (tiles_divisor % gang != 0 || capacity % gang * 32 > capacity)) gang--;
    return gang;
}

}  // namespace

Partition partition(const AttentionCall &call, const Kernel &kernel, int32_t capacity, int32_t most_rows) {
    const WorkCosts &costs = static_cast<const GpuKernelCode *>(kernel.code)->costs;
    const Lengths &lengths = call.lengths;
    const int64_t all_rows = int64_t{lengths.total_tokens} * call.group;
    const int64_t fewest_tiles = (all_rows + kernel.rows - 1) / kernel.rows * call.kv_heads;
    const int64_t most_tiles = std::min(int64_t{divide_up(most_rows, kernel.rows)} * lengths.batch,
                                        all_rows / kernel.rows + lengths.batch) *
                               call.kv_heads;
    const int64_t window = int64_t{call.window_left} + call.window_right + kernel.rows;
    const int64_t most_blocks =
        std::min<int64_t>(divide_up(lengths.max_kv_len, kernel.key_block), window / kernel.key_block + 2);

    Partition plan;
    plan.may_split = call.batch_invariant == 0 && most_tiles > 0 &&
                     most_blocks + costs.item > costs.least_share + costs.split &&
                     (kernel.rows <= kMostNarrowRows || fewest_tiles < kMostRoundsToSplit * capacity);
    if (plan.may_split) {
        const int32_t tiles_per_token = call.group % kernel.rows == 0 ? call.group / kernel.rows : 1;
        plan.gang = widest_gang(int64_t{call.kv_heads} * tiles_per_token, capacity);
        const int64_t useful = most_tiles * ((most_blocks + costs.least_share - 1) / costs.least_share);
        plan.ctas =
            static_cast<int32_t>(std::min<int64_t>(capacity, useful + plan.gang - 1)) / plan.gang * plan.gang;
        plan.slot_rows = std::min(kernel.rows, most_rows);
        plan.slot_channels = kernel.value_dim;
    } else {
        // Even with no tiles there are spare rows to clear.
        plan.ctas = static_cast<int32_t>(std::clamp<int64_t>(most_tiles, 1, capacity));
    }
    const size_t slot_bytes = sizeof(float) * plan.slot_rows * (plan.slot_channels + 2);
    // With a CTA for every tile, no ticket is taken; but a bad q_indptr can make more tiles than the shapes
    // allow.
    const bool uses_workspace = plan.may_split || most_tiles > plan.ctas || lengths.q_indptr;
    plan.workspace_bytes = uses_workspace ? counter_bytes(plan) + 2 * slot_bytes * plan.ctas : 0;
    return plan;
}

void lay_out_workspace(AttentionLaunch &launch, const Partition &plan, void *workspace) {
    launch.counters = static_cast<uint64_t *>(workspace);
    if (!plan.may_split) return;
    const int32_t rows = plan.slot_rows, channels = plan.slot_channels, slots = 2 * plan.ctas;
    float *mix = static_cast<float *>(workspace) + counter_bytes(plan) / sizeof(float);
    float *peak = mix + int64_t{slots} * rows * channels;
    launch.partial_mix = {mix, {1, channels, rows * channels}};
    launch.partial_peak = {peak, {1, rows}};
    launch.partial_total = {peak + int64_t{slots} * rows, {1, rows}};
}

}  // namespace halation::internal
