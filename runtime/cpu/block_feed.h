// Brings a task's blocks of keys and values to the fold: it finds them, copies or packs them if the kernel
// needs that, and says what to prefetch meanwhile.
#pragma once
#include "runtime/cpu/carver.h"
#include "runtime/cpu/plan.h"

namespace halation::internal {

// The first key of each of some blocks, or its first place in a list.
struct BlockRun {
    const int32_t *starts;
    int32_t count;
};

class BlockFeed {
public:
    struct Lines {
        uintptr_t *addresses;
        int32_t count;
    };

    explicit BlockFeed(const AttentionCall &call);
    void lay_out(const Kernel &kernel, Carver &carver);

    // Starts on some blocks, at least one, for a run of KV heads. Later calls fill in the same frame.
    void start(AttentionFrame &frame, BlockRun blocks, int32_t first_head, int32_t heads);
    // False if there is none.
    bool enter_next_block();
    // Points the frame at one head of the block. Returns what a kernel that packs should prefetch.
    Lines stage(int32_t head);

private:
    struct Located {
        int32_t *numbers, *pages, *slots;
        int64_t *key_offsets, *value_offsets;
        int64_t *value_chunk_offsets;  // of every chunk of each row in turn, for prefetching
    };
    // Where the rows of a block start.
    struct Rows {
        std::byte *first;
        int64_t *offsets;
    };
    struct Block {
        Rows keys, values;
    };

    // What K and V do not share.
    struct Side {
        const Format &format;
        int32_t word_bytes;
        int32_t channels;
        float *factors = nullptr;  // see AttentionFrame

        int32_t words(int32_t count) const { return format.bytes_of(count) / word_bytes; }
    };

    void locate(int32_t first_key, const Located &to);
    bool values_lie_in_runs() const;
    Block in_cache(const Located &block, int32_t head) const;
    void point_at(const Block &now, const Block &next);
    Block gather_blocked();
    Block gather_rows(const Block &cached) const;
    void scale_blocks(const Side &side, const View<4> &block_scale, const View<3> &scale);
    void pack(const Block &block);
    Lines list_lines(const Block &block) const;

    const AttentionCall &call_;
    // MLA keeps the rest of each key in the cache of values, and its values are the first part, or both.
    bool mla_;
    int32_t key_channels_, value_channels_;
    Side k_, v_;
    // Of the kernel in hand:
    const CpuAttentionCode *code_ = nullptr;
    int32_t keys_ = 0;
    bool packs_ = false, gathers_ = false;
    Located here_{}, next_{};
    Block gathered_{};
    std::byte *packed_keys_ = nullptr, *packed_values_ = nullptr;
    uintptr_t *next_lines_ = nullptr;
    // Of the task in hand:
    AttentionFrame *frame_ = nullptr;
    BlockRun left_{};
    int32_t first_head_ = 0, heads_ = 0;
    bool in_runs_ = false;
};

}  // namespace halation::internal
