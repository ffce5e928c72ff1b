#include "runtime/gpu/screen_plan.h"

#include <algorithm>
#include <limits>

#include "runtime/error.h"
#include "runtime/gpu/partition.h"

namespace halation::internal {
namespace {

// A screen is a launch, which only a call with more keys than this for each CTA can win back.
constexpr int64_t kLeastScreenedKeys = 256;
// The narrowest of any chip, which is enough to size a launch by.
constexpr int64_t kWarpThreads = 32;

int64_t rounded_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

// See DistinctRows in generators/algorithm/mask.h.
int64_t distinct_rows(const AttentionCall &call, const Kernel &kernel) {
    if (!heads_share_screens(kernel, call)) return kernel.rows;
    if (call.mask.extent[1] <= 1 && !kernel.hiding.has_gaps) return 1;
    return divide_up(kernel.rows - 1, call.group) + 1;
}

MaskForm form_of(const View<4> &mask, int32_t type) {
    const bool is_dense = mask.stride[0] == 1 && mask.extent[0] % kScreenGroup == 0 && is_aligned(mask, type);
    return is_dense ? dense_form_of(type) : MaskForm::any;
}

}  // namespace

ScreenPlan plan_screen(const AttentionCall &call, const Kernel &kernel, int64_t tiles, int64_t request_tiles,
                       int64_t blocks, int32_t capacity) {
    const Lengths &lengths = call.lengths;
    const bool packs = (kernel.abilities & (kPackedMask | kLogitBiases)) == kPackedMask;
    const bool is_needed = packs && call.mask_type != HALATION_DTYPE_NONE;
    // Skipping changes the rounding, so with batch_invariant it must not depend on the batch.
    if (!is_needed && call.batch_invariant == 0 &&
        tiles * blocks * kernel.key_block < kLeastScreenedKeys * capacity)
        return {};
    const int64_t evenly = request_tiles * lengths.batch,
                  by_tokens = int64_t{lengths.total_tokens} * call.group / kernel.rows + lengths.batch;
    const bool is_even = !lengths.q_indptr || evenly <= by_tokens;
    const int32_t heads = heads_share_screens(kernel, call) ? 1 : call.kv_heads;
    const int64_t count = (is_even ? evenly : by_tokens) * heads,
                  groups = blocks * kernel.key_block / kScreenGroup;
    const int64_t first_mask_word =
        rounded_up(kFirstListEntry + blocks + (groups + kMostScreenedGroups + 3) / 4, 8);
    const int64_t row_words =
        packs
            ? rounded_up((lengths.max_kv_len + kernel.key_block + kMostScreenedGroups * kScreenGroup) / 32, 8)
            : 0;
    const int64_t words =
        first_mask_word + rounded_up(distinct_rows(call, kernel), kMostScreenedRows) * row_words;
    if (constexpr int64_t kMostWords = std::numeric_limits<int32_t>::max() / 4; words > kMostWords / count) {
        if (!is_needed) return {};
        fail(HALATION_UNSUPPORTED, "mask is too large for kernel ", kernel.name, " to pack");
    }

    ScreenPlan plan{0, {}, static_cast<int32_t>(first_mask_word), static_cast<int32_t>(row_words)};
    BlockLists &lists = plan.lists;
    lists.has_block_lists = 1;
    lists.lists = static_cast<int32_t>(count);
    lists.list_stride = Divisor::of(static_cast<int32_t>(words));
    lists.most_listed = static_cast<int32_t>(blocks);
    lists.list_heads = heads;
    lists.request_lists = is_even ? static_cast<int32_t>(request_tiles) : 0;
    const int64_t warps = capacity * (gpu_code_of(kernel).threads / kWarpThreads);
    lists.list_parts =
        static_cast<int32_t>(std::clamp<int64_t>(warps / count, 1, (groups - 1) / kWarpThreads + 1));
    lists.mask_form = form_of(call.mask, call.mask_type);
    lists.mask_fours = call.mask;
    for (int n = 1; n < 4; n++) lists.mask_fours.stride[n] /= 4;
    plan.ctas = static_cast<int32_t>(std::min<int64_t>(capacity, count * lists.list_parts));
    return plan;
}

BlockLists ScreenPlan::placed_at(void *memory) const {
    BlockLists placed = lists;
    if (ctas == 0) return placed;
    auto *words = static_cast<int32_t *>(memory);
    placed.block_lists = {words, {1}};
    placed.key_groups = {words + kFirstListEntry + lists.most_listed, {1, 4 * lists.list_stride}};
    placed.mask_words = {words + first_mask_word, {1, row_words, lists.list_stride}};
    placed.mask_bits = {words + first_mask_word, {1, 2 * row_words, 2 * lists.list_stride}};
    return placed;
}

}  // namespace halation::internal
