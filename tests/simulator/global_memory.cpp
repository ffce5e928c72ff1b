#include "tests/simulator/global_memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "tests/simulator/fault.h"

namespace halation::simulator {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kGap = 4096;  // so that running off the end does not land in a neighbour
constexpr size_t kLargestFilled = size_t{64} << 20;

}  // namespace

void WrittenBytes::add(const void *pointer, size_t bytes) {
    // A store is aligned to its size, so it lies in one line.
    lines_[uintptr_t(pointer) / 64] |= ~uint64_t{0} >> (64 - bytes) << uintptr_t(pointer) % 64;
}

bool WrittenBytes::any_in(const void *pointer, size_t bytes) const {
    for (uintptr_t at = uintptr_t(pointer), end = at + bytes; at < end; at += 64 - at % 64) {
        const auto line = lines_.find(at / 64);
        if (line != lines_.end() && line->second >> at % 64 << (64 - std::min<size_t>(end - at, 64)) != 0)
            return true;
    }
    return false;
}

GlobalMemory::~GlobalMemory() {
    for (const auto &[address, allocation] : allocations_) std::free(allocation.storage);
}

void *GlobalMemory::allocate(size_t bytes) {
    void *storage = bytes < SIZE_MAX / 2 ? std::malloc(bytes + kAlignment + kGap) : nullptr;
    if (storage == nullptr)
        internal::fail(HALATION_OUT_OF_MEMORY, "the simulator could not allocate ", bytes, " bytes");
    char *memory = static_cast<char *>(storage) + kAlignment - uintptr_t(storage) % kAlignment;
    if (bytes <= kLargestFilled) std::memset(memory, 0xFF, bytes);
    allocations_[uintptr_t(memory)] = {storage, bytes};
    return memory;
}

void GlobalMemory::release(void *memory) {
    const auto found = allocations_.find(uintptr_t(memory));
    if (found == allocations_.end()) return;
    std::free(found->second.storage);
    allocations_.erase(found);
    recent_.fill({});
}

GlobalMemory::Range GlobalMemory::find(uintptr_t address, size_t bytes, size_t alignment,
                                       const char *access) const {
    auto below = allocations_.upper_bound(address);
    if (below == allocations_.begin() || address - (--below)->first > below->second.bytes + kGap)
        fault("out of bounds: ", access, " ", bytes, " bytes at global address 0x", std::hex, address,
              ", which is not device memory");
    const size_t offset = address - below->first;
    const size_t size = below->second.bytes;
    if (offset > size || bytes > size - offset)
        fault("out of bounds: ", access, " ", bytes, " bytes at offset ", offset, " of an allocation of ",
              size);
    if (address % alignment != 0)
        fault("misaligned: ", access, " ", bytes, " bytes at offset ", offset, " of an allocation of ", size);
    return {below->first, below->first + size};
}

}  // namespace halation::simulator
