// Runs the tasks of a plan on one thread: it walks over blocks of keys, heads and tiles, and calls the
// kernel's parts. It does no arithmetic on tensors itself.
#pragma once
#include <array>
#include <atomic>
#include <cstddef>

#include "runtime/cpu/plan.h"

namespace halation::internal {

// What the pieces of split requests share.
struct Partials {
    float *floats;
    std::atomic<int32_t> *counters;  // zero at the start
};

class Worker {
public:
    // `scratch` is this worker's alone, is aligned to 64 bytes, and holds scratch_bytes of every request.
    Worker(const AttentionCall &call, std::byte *scratch, Partials partials);
    static size_t scratch_bytes(const AttentionCall &call, const RequestPlan &plan);

    void run(const Task &task);

private:
    struct Located {
        int32_t *pages, *slots;
        int64_t *key_offsets, *value_offsets;
        int64_t *value_chunk_offsets;  // of every chunk of each row in turn, for prefetching
    };
    // Where the rows of a block start.
    struct Rows {
        std::byte *first;
        int64_t *offsets;
    };
    // One for each row. A tile's mix is transposed while a kernel that packs is at work on it.
    struct States {
        float *mix, *peak, *total;
    };
    struct Buffers {
        std::array<Located, 2> located;
        std::byte *queries, *packed_keys, *packed_values;
        Rows gathered_keys, gathered_values;
        States states;
        float *untransposed;
        uintptr_t *next_lines;
    };

    static size_t lay_out(const AttentionCall &call, const RequestPlan &plan, std::byte *scratch,
                          Buffers &to);

    void load_queries(int32_t head);
    void fold_blocks(int32_t first_key, int32_t blocks);
    void locate(int32_t first_key, const Located &to);
    std::array<Rows, 2> rows_of(const Located &block, int32_t head) const;
    void point_at(const std::array<Rows, 2> &now, const std::array<Rows, 2> &next);
    bool values_lie_in_runs(const Located &block) const;
    std::array<Rows, 2> gather(const std::array<Rows, 2> &cached, bool in_runs);
    std::array<Rows, 2> gather_latent(const std::array<Rows, 2> &cached) const;
    void copy_rows(const Rows &from, int32_t channels, const Rows &to, int64_t width) const;
    void pack(const Rows &keys, const Rows &values);
    int32_t list_lines(const Rows &keys, const Rows &values);
    void fold_tiles(int32_t head, int32_t next_lines);
    void untranspose();
    bool climb_joins(const Task &task);
    void join(float *slots, int32_t step, int32_t count);
    void finish(int32_t head);

    const AttentionCall &call_;
    std::byte *scratch_;
    Partials partials_;
    AttentionFrame frame_;
    int32_t key_channels_, value_channels_, cache_bytes_;
    // Of the task in hand:
    const RequestPlan *plan_ = nullptr;
    const CpuAttentionCode *code_ = nullptr;
    Buffers buffers_{};
    int32_t first_head_ = 0, heads_ = 0, first_row_ = 0, rows_ = 0;
};

}  // namespace halation::internal
