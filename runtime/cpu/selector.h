// Selects keys on one thread: it scores a run of a token's keys with a kernel's parts, or chooses among all
// of that token's scores.
#pragma once
#include "runtime/cpu/block_feed.h"

namespace halation::internal {

class Selector {
public:
    // One task scores this many blocks.
    static constexpr int32_t kTaskBlocks = 16;

    // `scratch` is this thread's alone, is aligned to 64 bytes, and holds scratch_bytes. It may be null.
    Selector(const SelectCall &call, const Kernel &kernel, std::byte *scratch);
    size_t scratch_bytes() const { return scratch_bytes_; }

    // In both, `item` is a token's candidates, and scores[0] is that of its first_key.
    void score(const WorkItem &item, int32_t first_block, float *scores);
    void choose(const WorkItem &item, const float *scores, int32_t token) const;

private:
    const SelectCall &call_;
    const Kernel &kernel_;
    AttentionFrame frame_;
    BlockFeed feed_;
    int64_t tile_bytes_;
    std::byte *queries_ = nullptr, *as_rows_ = nullptr;
    size_t scratch_bytes_;
};

}  // namespace halation::internal
