// Brings a task's blocks of keys and values to the fold: it finds them, copies or packs them if the kernel
// needs that, and says what to prefetch meanwhile.
#pragma once
#include "runtime/cpu/look_ahead.h"

namespace halation::internal {

// The first key of each of some blocks, or its first place in a list.
struct BlockRun {
    const int32_t *starts;
    int32_t count;
};

class BlockFeed {
public:
    explicit BlockFeed(const AttentionCall &call);
    void lay_out(const Kernel &kernel, Carver &carver);

    // Starts on some blocks, at least one, for a run of KV heads. Later calls fill in the same frame.
    void start(AttentionFrame &frame, BlockRun blocks, int32_t first_head, int32_t heads);
    // False if there is none.
    bool enter_next_block();
    // Points the frame at one head of the block. Returns what its folds should prefetch.
    Lines stage(int32_t head);

private:
    struct Side : CacheSide {
        float *factors = nullptr;  // see AttentionFrame
    };

    void locate(int32_t first_key, const Located &to);
    bool values_lie_in_runs() const;
    Block in_cache(const Located &block, int32_t head) const;
    void point_at(const Block &block);
    Block gather_blocked(const Block &cached);
    Block gather_rows(const Block &cached) const;
    void scale_blocks(const Side &side, const View<4> &block_scale, const View<3> &scale);
    void pack(const Block &block);

    const AttentionCall &call_;
    // MLA keeps the rest of each key in the cache of values, and its values are the first part, or both.
    bool mla_;
    int32_t key_channels_, value_channels_;
    Side k_, v_;
    LookAhead ahead_;
    // Of the kernel in hand:
    const CpuAttentionCode *code_ = nullptr;
    int32_t keys_ = 0;
    bool packs_ = false, gathers_ = false, in_two_parts_ = false;
    Located here_{}, next_{};
    Block gathered_{};
    std::byte *packed_keys_ = nullptr, *packed_values_ = nullptr;
    // Of the task in hand:
    AttentionFrame *frame_ = nullptr;
    BlockRun left_{};
    int32_t first_head_ = 0, heads_ = 0;
    bool in_runs_ = false;
};

}  // namespace halation::internal
