// A workload's tensors on a device, in as many copies as its timing rotates over.
#pragma once
#include <string>
#include <vector>

#include "bench/benchmark/arena.h"
#include "bench/benchmark/workload.h"
#include "tests/reference/attention.h"

namespace halation::benchmarks {

class Problem {
public:
    // Lays the tensors out, which is enough to ask which kernels take them.
    Problem(Workload workload, support::Target target);
    Problem(const Problem &) = delete;
    Problem &operator=(const Problem &) = delete;

    // Allocates and fills the tensors, and computes sampled rows of copy 0 with the reference.
    void materialize(const CopyOnDevice &copy);

    const Workload &workload() const { return workload_; }
    int64_t copies() const { return copies_; }
    halation_attention_args args(int64_t copy) const;
    halation_select_args selection(int64_t copy) const;  // for a workload with top_k
    // cache_bytes() of memory for a pure read, apart from that of the other copies.
    const void *bytes_to_read(int64_t copy) const { return arena_.start() + copy % copies_ * read_stride(); }

    // Fills the sampled rows of the results with NaN.
    void spoil_results() const;
    // Returns the relative L2 error of the sampled rows. Throws a Failure if they are wrong.
    double check_results() const;

private:
    using Field = halation_tensor halation_attention_args::*;

    int64_t read_stride() const { return (workload_.cache_bytes() + 1023) / 1024 * 1024; }
    void add(Field field, int32_t type, const support::Shape &shape, int64_t copies, Arena::Fill fill);
    void add_indices(Field field, const std::vector<int64_t> &values);
    void add_side(Field field, bool of_keys, support::Shape shape, int64_t copies);
    void add_latents(int64_t pages);
    void view_latents(halation_attention_args &args) const;
    void add_contiguous_keys();
    void add_paged_keys();
    void add_scales(const support::Shape &for_each_token);
    void add_table(const std::vector<int64_t> &counts, int64_t pages, int64_t shift);
    void add_queries();
    void add_sparsity();
    void check_selection() const;
    void choose_sample(const reference::Attention &attention);

    Workload workload_;
    support::Target target_;
    int64_t copies_ = 1;
    Arena arena_;
    std::vector<std::pair<Field, size_t>> sections_;
    size_t index_weights_ = 0, chosen_ = 0;  // selection's sections

    std::vector<reference::RowIndex> sample_;
    std::vector<reference::Row> expected_;
    std::vector<void *> out_rows_, lse_rows_;
};

}  // namespace halation::benchmarks
