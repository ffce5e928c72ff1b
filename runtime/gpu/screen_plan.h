// Sizes the screen that may come before an attention launch, and its lists. See device/block_lists.h.
#pragma once
#include "runtime/abi/gpu_launch.h"
#include "runtime/abi/kernel_table.h"

namespace halation::internal {

struct ScreenPlan {
    int32_t ctas = 0;  // none: there is no screen
    BlockLists lists{};
    int32_t first_mask_word = 0, row_words = 0;  // of a list's packed mask

    size_t bytes() const { return sizeof(int32_t) * lists.lists * lists.list_stride; }
    BlockLists placed_at(void *memory) const;
};

// The launch has at most `tiles` tiles, a request `request_tiles` for each KV head, and a tile `blocks`
// blocks.
ScreenPlan plan_screen(const AttentionCall &call, const Kernel &kernel, int64_t tiles, int64_t request_tiles,
                       int64_t blocks, int32_t capacity);

}  // namespace halation::internal
