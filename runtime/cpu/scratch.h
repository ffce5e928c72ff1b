// Memory that a call borrows, and that later calls reuse, so that a warm call allocates nothing.
#pragma once
#include <memory>

#include "runtime/cpu/worker.h"

namespace halation::internal {

class Scratch {
public:
    struct GiveBack {
        void operator()(Scratch *scratch) const noexcept;
    };
    using Loan = std::unique_ptr<Scratch, GiveBack>;
    // Takes no lock, so it also works in the child of a fork() and from within a caller's parallel_for.
    static Loan borrow();

    Plan plan;

    // Makes room for the plan.
    void prepare(const AttentionCall &call);
    // Makes room for any work: bytes for each thread, and floats that they share.
    void prepare(int32_t threads, size_t bytes, int64_t floats);
    std::byte *for_worker(int32_t index) const { return first_worker_ + index * worker_bytes_; }
    Partials partials() { return {partial_floats_.data(), counters_.data()}; }

private:
    std::vector<std::byte> workers_;
    std::byte *first_worker_ = nullptr;
    size_t worker_bytes_ = 0;
    std::vector<float> partial_floats_;
    std::vector<std::atomic<int32_t>> counters_;
};

}  // namespace halation::internal
