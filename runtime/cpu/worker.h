// Runs the tasks of a plan on one thread: it walks over blocks of keys, heads and tiles, and calls the
// kernel's parts. It does no arithmetic on tensors itself.
#pragma once
#include <atomic>
#include <cstddef>

#include "runtime/cpu/visible_blocks.h"

namespace halation::internal {

// What the pieces of split requests share.
struct Partials {
    float *floats;
    std::atomic<int32_t> *counters;  // zero at the start
};

class Worker {
public:
    // `scratch` is this worker's alone, is aligned to 64 bytes, and holds scratch_bytes.
    Worker(const AttentionCall &call, std::byte *scratch, Partials partials);
    static size_t scratch_bytes(const AttentionCall &call, const Plan &plan);

    void run(const Task &task);

private:
    // One for each row. A tile's mix has the fold's own layout while that is at work on it.
    struct States {
        float *mix, *peak, *total;
    };

    // The states of earlier runs of the task's keys, oldest first, and the last segment in each.
    struct Waiting {
        float *states;
        int32_t *segments;
        int32_t count;
    };

    size_t lay_out(const RequestPlan &plan);
    void clear_states();
    void save_states(float *slot) const;
    void fold_blocks(BlockRun blocks);
    void end_segment(int32_t segment, int32_t next);
    void load_queries(int32_t head);
    void fold_tiles(int32_t head, Lines next);
    bool fold_hopefully(int32_t &failures);
    void arrange_states();
    bool climb_joins(const Task &task);
    void join(float *slots, int32_t step, int32_t count);
    void finish(int32_t head);

    const AttentionCall &call_;
    std::byte *scratch_;
    Partials partials_;
    AttentionFrame frame_;
    int32_t key_channels_, value_channels_;
    BlockFeed feed_;
    VisibleBlocks visible_;
    // Of the task in hand:
    const RequestPlan *plan_ = nullptr;
    const CpuAttentionCode *code_ = nullptr;
    std::byte *queries_ = nullptr;
    States states_{};
    Waiting waiting_{};
    float *as_rows_ = nullptr;
    Band band_{};
    int32_t *failures_ = nullptr;  // of each tile's hopeful folds
    int32_t folded_ = 0;
};

}  // namespace halation::internal
