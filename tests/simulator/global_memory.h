// A simulated card's memory: host memory whose bounds are known.
#pragma once
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <unordered_map>

namespace halation::simulator {

class WrittenBytes {
public:
    void add(const void *pointer, size_t bytes);
    bool any_in(const void *pointer, size_t bytes) const;

private:
    std::unordered_map<uintptr_t, uint64_t> lines_;  // a bit for each of 64 bytes
};

class GlobalMemory {
public:
    GlobalMemory() = default;
    GlobalMemory(const GlobalMemory &) = delete;
    GlobalMemory &operator=(const GlobalMemory &) = delete;
    ~GlobalMemory();

    // New memory is not zero, unless it is so large that filling it would cost.
    void *allocate(size_t bytes);
    void release(void *memory);

    // Faults unless the bytes lie in one allocation, at a multiple of `alignment`.
    void check(const void *pointer, size_t bytes, size_t alignment, const char *access) {
        const auto address = uintptr_t(pointer);
        Range &recent = recent_[address >> 12 & (recent_.size() - 1)];
        if (address < recent.begin || address > recent.end || bytes > recent.end - address ||
            (address & (alignment - 1)) != 0)
            recent = find(address, bytes, alignment, access);
    }

private:
    struct Range {
        uintptr_t begin = 0, end = 0;
    };
    struct Allocation {
        void *storage;
        size_t bytes;
    };
    Range find(uintptr_t address, size_t bytes, size_t alignment, const char *access) const;

    std::map<uintptr_t, Allocation> allocations_;
    std::array<Range, 64> recent_;
};

}  // namespace halation::simulator
