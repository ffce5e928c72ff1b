// Cuts an attention call into tasks for threads. A pure function of lengths, kernels and the thread count.
#pragma once
#include <vector>

#include "runtime/abi/cpu_code.h"
#include "runtime/dispatch.h"

namespace halation::internal {

// The rows of a task: the same ones of a run of KV heads.
struct Band {
    int32_t first_head, heads, first_row, rows;
};

struct Task;

// A task takes one band of a request's rows, for one run of its KV heads, against one piece of its keys.
struct RequestPlan {
    Request request;
    int32_t index;
    const Kernel *kernel;
    int32_t band_rows, bands;  // a band is whole tiles, which share each block that is loaded
    // With lists each token has keys of its own, and so this many bands of its own. Else it is `bands`.
    int32_t token_bands;
    int32_t run_heads, runs;
    int32_t pieces;
    bool tapered;  // its pieces shrink, so that the last tasks of the call are short
    double cost;   // of its largest band and run, over a mean piece's keys
    // If it is split: its first counter and its first float. Each task has a counter and a state.
    int64_t first_counter, first_partial;

    int64_t tasks() const { return int64_t{bands} * runs * pieces; }
    // The fraction of the keys that lie before a piece.
    double start_of(int32_t piece) const;
    Band band_of(const AttentionCall &call, const Task &task) const;
    int32_t state_rows() const { return band_rows * run_heads; }
};

struct Task {
    const RequestPlan *plan;
    int32_t band, run, piece;
    double cost;
};

struct Plan {
    std::vector<RequestPlan> requests;
    std::vector<Task> tasks;  // the longest first
    int64_t counters = 0, partial_floats = 0;
    int32_t threads = 1;  // how many the work is worth

    // Reuses its own memory. Throws if no kernel serves a request.
    void make(const AttentionCall &call, const KernelSet &kernels, const char *forced, int32_t most_threads);
};

inline const CpuAttentionCode &code_of(const Kernel &kernel) {
    return *static_cast<const CpuAttentionCode *>(kernel.code);
}
inline bool reads_in_place(const Kernel &kernel) { return code_of(kernel).reading != Reading::packed; }
// A tile's height does not tell its kind here: prefill's has 8 to 64 rows, by the instruction set.
constexpr DispatchRules kCpuRules{3, reads_in_place, 1, true, true};
// The rows that choose the kernel for a request of this many tokens.
int64_t rows_to_choose_by(const KernelSet &kernels, const AttentionCall &call, int64_t tokens,
                          const char *forced);
inline int32_t padded_channels(int32_t count) { return divide_up(count, kChannelChunk) * kChannelChunk; }
// MLA's second run of channels follows its first.
inline int32_t key_channels(const AttentionCall &call) {
    return padded_channels(call.key_dim) + padded_channels(call.rope_dim);
}
// The floats of one row's state: its mix, peak and total.
inline int32_t state_floats(const AttentionCall &call) { return padded_channels(call.value_dim) + 2; }

}  // namespace halation::internal
