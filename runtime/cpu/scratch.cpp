#include "runtime/cpu/scratch.h"

#include <algorithm>
#include <array>

namespace halation::internal {
namespace {

// A hardware prefetcher runs on to the end of a page, so workers share none.
constexpr size_t kPageBytes = 4096;

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables)
std::array<std::atomic<Scratch *>, 256> spares{};

// With room to spare, since lengths creep up from one decode step to the next.
template <class Element>
void grow(std::vector<Element> &elements, size_t count) {
    if (elements.size() >= count) return;
    elements = std::vector<Element>();
    elements = std::vector<Element>(count + count / 2);
}

}  // namespace

Scratch::Loan Scratch::borrow() {
    for (std::atomic<Scratch *> &spare : spares)
        if (spare != nullptr)
            if (Scratch *taken = spare.exchange(nullptr)) return Loan(taken);
    return Loan(new Scratch);
}

void Scratch::GiveBack::operator()(Scratch *scratch) const noexcept {
    for (std::atomic<Scratch *> &spare : spares)
        if (Scratch *none = nullptr; spare.compare_exchange_strong(none, scratch)) return;
    delete scratch;
}

void Scratch::prepare(int32_t threads, size_t bytes, int64_t floats) {
    worker_bytes_ = (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
    grow(workers_, worker_bytes_ * threads + kPageBytes);
    first_worker_ =
        workers_.data() + (kPageBytes - reinterpret_cast<uintptr_t>(workers_.data()) % kPageBytes);
    grow(partial_floats_, floats);
}

void Scratch::prepare(const AttentionCall &call) {
    prepare(plan.threads, Worker::scratch_bytes(call, plan), plan.partial_floats);
    grow(counters_, plan.counters);
    std::fill_n(counters_.begin(), plan.counters, 0);
}

}  // namespace halation::internal
