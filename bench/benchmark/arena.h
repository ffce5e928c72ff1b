// One device allocation for all the tensors of a benchmark. Random tensors repeat a small pool, so
// filling gigabytes takes milliseconds, and the host knows every input without a download.
#pragma once
#include <cstdint>
#include <functional>
#include <vector>

#include "bench/support/target.h"
#include "bench/support/tensors.h"

namespace halation::benchmarks {

using Bytes = std::vector<unsigned char>;
using CopyOnDevice = std::function<void(void *to, const void *from, size_t bytes)>;

class Arena {
public:
    // With `steps`, every two bytes make a small f16. With `any_float`, the bytes make ordinary numbers as
    // e4m3fn, as bf16 and as f32.
    enum class Fill { nothing, normal, near_one, steps, any_float, given };

    // Reserves `copies` tensors, and returns the number of their section. With Fill::given, each copy
    // holds what `make` returns for it.
    size_t add(int32_t type, const support::Shape &shape, int64_t copies, Fill fill,
               std::function<std::vector<int32_t>(int64_t copy)> make = {});

    // Before this, tensors have their shapes and their alignment, but no memory.
    void materialize(const support::Target &target, int64_t least_bytes, const CopyOnDevice &copy);

    // A section with one copy gives that one for every `copy`.
    halation_tensor tensor(size_t section, int64_t copy) const;
    const unsigned char *start() const { return memory_.data(); }
    // The host's copy of an input's row.
    const void *locate(const void *address) const;

private:
    struct Section {
        int32_t type;
        support::Shape shape;
        int64_t copies, offset, stride;
        Fill fill;
        std::function<std::vector<int32_t>(int64_t)> make;
        Bytes given{};
        const Bytes *pool = nullptr;
    };

    void replicate(Section &section, internal::Device &device, const CopyOnDevice &copy) const;

    std::vector<Section> sections_;
    int64_t bytes_ = 0;
    support::DeviceMemory memory_;
};

}  // namespace halation::benchmarks
