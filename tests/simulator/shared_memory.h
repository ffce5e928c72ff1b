// A CTA's shared memory, with the last write and the latest reads of each byte.
#pragma once
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "tests/simulator/ordering.h"

namespace halation::simulator {

// A piece of an asynchronous copy. What is not present is filled with zeros.
struct PendingCopy {
    const void *from;
    uint32_t to;
    uint16_t bytes, present_bytes;
};

// An access is 1, 2, 4, 8 or 16 bytes. Each method faults if it is misplaced or races with another.
class SharedMemory {
public:
    SharedMemory(uint32_t base, uint32_t bytes);

    // `by` is the reader itself, or the warp or warpgroup for which it reads.
    const uint8_t *read(uint32_t address, uint32_t bytes, const Viewpoint &reader, Stamp by);
    const uint8_t *read_for_wgmma(uint32_t address, const std::vector<const Viewpoint *> &warps, Stamp by);
    void write(uint32_t address, const void *from, uint32_t bytes, const Viewpoint &writer);
    // An atomic addition of 1 to a word. It races with what a read would, and not with another addition.
    void count(uint32_t address, const Viewpoint &adder);
    // Between these two, nothing may touch the bytes.
    void start_copy(const PendingCopy &copy, const Viewpoint &writer);
    void land(const PendingCopy &copy, Stamp by);
    void reserve_for_barrier(uint32_t address, const Viewpoint &writer);

private:
    // When more agents than this read a byte with no order among them, one is forgotten.
    static constexpr size_t kReaders = 3;
    struct History {
        Stamp write;
        std::array<Stamp, kReaders> reads;
    };

    template <class Visit>
    void for_each_history(uint32_t address, uint32_t bytes, const char *access, Visit visit);
    History &history(uint32_t offset) { return histories_[offset % 16 * widths_.size() + offset / 16]; }
    void overwrite(uint32_t address, uint32_t bytes, const Viewpoint &writer, Stamp by, bool unchanged);
    static void check_readable(const History &history, uint32_t address, const Viewpoint &reader);
    static void note_read(History &history, const Viewpoint &reader, Stamp by);

    uint32_t base_;
    std::vector<uint8_t> bytes_;
    // Each 16 bytes share one history until a narrower access splits them into runs of this width.
    std::vector<uint8_t> widths_;
    std::unique_ptr<History[]> histories_;
};

}  // namespace halation::simulator
