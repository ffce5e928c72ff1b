// Loads, stores, asynchronous copies and atomics.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "tests/simulator/instructions.h"
#include "tests/simulator/machine.h"

namespace halation::simulator {
namespace {

constexpr int64_t kMostFruitlessPolls = 1 << 20;

// Calls `access` with the offset and size of each instruction's share of a value.
template <class Access>
void for_each_access(const void *place, uint32_t address, uint32_t bytes, uint32_t alignment, bool writes,
                     Access access) {
    Lane &lane = *running_lane;
    const uint32_t piece = std::min(alignment, 16U);
    for (uint32_t offset = 0; offset < bytes; offset += piece) {
        access(lane, offset, piece);
        if (lane.warp->banks) lane.warp->banks->note(place, lane.index, address + offset, piece, writes);
    }
}

// Other CTAs get a turn at each atomic, so that their order varies.
uint64_t &atomic_word(uint64_t *word) {
    yield();
    check_global(word, sizeof *word, sizeof *word, "updates");
    return *word;
}

void note_write(const void *address, size_t bytes) {
    if (Launch &launch = running_lane->cta->launch; launch.early_start) launch.written.add(address, bytes);
}

void update(uint64_t &word, uint64_t value) {
    if (word != value) running_lane->cta->launch.global_writes++;
    note_write(&word, sizeof word);
    word = value;
}

}  // namespace

void check_global(const void *address, size_t bytes, size_t alignment, const char *access) {
    Launch &launch = running_lane->cta->launch;
    if (!running_lane->may_touch_global &&
        (launch.overlapped == nullptr || launch.overlapped->any_in(address, bytes)))
        fault("missing wait: ", access, " global memory before wait_for_earlier_launches");
    launch.memory.check(address, bytes, alignment, access);
}

namespace instructions {

void common::count_shared(uint32_t address) { running_lane->cta->shared.count(address, running_lane->view); }

uint32_t common::shared_base() { return running_lane->cta->launch.chip.shared_base; }

void read_shared(void *to, uint32_t address, uint32_t bytes, uint32_t alignment) {
    for_each_access(__builtin_return_address(0), address, bytes, alignment, false,
                    [&](Lane &lane, uint32_t offset, uint32_t piece) {
                        std::memcpy(static_cast<char *>(to) + offset,
                                    lane.cta->shared.read(address + offset, piece, lane.view, lane.view.now),
                                    piece);
                    });
}

void write_shared(uint32_t address, const void *from, uint32_t bytes, uint32_t alignment) {
    for_each_access(__builtin_return_address(0), address, bytes, alignment, true,
                    [&](Lane &lane, uint32_t offset, uint32_t piece) {
                        lane.cta->shared.write(address + offset, static_cast<const char *>(from) + offset,
                                               piece, lane.view);
                    });
}

void read_global(void *to, const void *address, uint32_t bytes, uint32_t alignment) {
    check_global(address, bytes, alignment, "reads");
    std::memcpy(to, address, bytes);
}

void write_global(void *address, const void *from, uint32_t bytes, uint32_t alignment) {
    check_global(address, bytes, alignment, "writes");
    note_write(address, bytes);
    if (bytes >= sizeof(float)) {
        float first = 0;
        std::memcpy(&first, from, sizeof first);
        check_not_poison(first);
    }
    std::memcpy(address, from, bytes);
    running_lane->cta->launch.global_writes++;
}

void start_copy(uint32_t to, const void *from, uint32_t bytes, bool present) {
    if (present) check_global(from, bytes, bytes, "copies");
    const PendingCopy copy{from, to, uint16_t(bytes), uint16_t(present ? bytes : 0)};
    for_each_access(__builtin_return_address(0), to, bytes, bytes, true, [&](Lane &lane, uint32_t, uint32_t) {
        lane.cta->shared.start_copy(copy, lane.view);
        if (lane.cta->launch.chip.is_nvidia())
            lane.copies.push_back(copy);
        else
            lane.cta->shared.land(copy, lane.view.now);
    });
}

// The card takes only the first lane's address.
void start_direct_copy(uint32_t to, const void *from, bool present) {
    Lane &lane = *running_lane;
    if (common::shuffle(to, 0) + 16 * lane.index != to)
        fault("a direct load to shared address ", to, " does not follow the lane before");
    if (present) check_global(from, 16, 16, "copies");
    lane.direct_copies.push_back({from, to, 16, uint16_t(present ? 16 : 0)});
    lane.cta->shared.start_copy(lane.direct_copies.back(), lane.view);
}

void finish_direct_copies() {
    Lane &lane = *running_lane;
    for (const PendingCopy &copy : lane.direct_copies) lane.cta->shared.land(copy, lane.view.now);
    lane.direct_copies.clear();
}

void common::commit_copies() {
    Lane &lane = *running_lane;
    lane.copy_groups.push_back(lane.copies.size() - lane.committed_copies());
}

void finish_copies(int pending_groups) {
    Lane &lane = *running_lane;
    if (lane.copy_groups.size() <= size_t(pending_groups)) return;
    const auto groups_end = lane.copy_groups.end() - pending_groups;
    const auto copies_end =
        lane.copies.begin() + ptrdiff_t(std::accumulate(lane.copy_groups.begin(), groups_end, size_t{0}));
    for (auto copy = lane.copies.begin(); copy != copies_end; ++copy)
        lane.cta->shared.land(*copy, lane.view.now);
    lane.copies.erase(lane.copies.begin(), copies_end);
    lane.copy_groups.erase(lane.copy_groups.begin(), groups_end);
}

uint64_t common::atomic_add(uint64_t *word, uint64_t value) {
    const uint64_t old = atomic_word(word);
    update(*word, old + value);
    return old;
}

uint64_t common::atomic_compare_exchange(uint64_t *word, uint64_t expected, uint64_t value) {
    const uint64_t old = atomic_word(word);
    if (old == expected) update(*word, value);
    return old;
}

uint64_t common::atomic_load(const uint64_t *word) {
    yield();
    check_global(word, sizeof *word, sizeof *word, "reads");
    return *word;
}

void common::atomic_store(uint64_t *word, uint64_t value) { update(atomic_word(word), value); }

void common::fence_device() {}

void common::pause_polling() {
    Lane &lane = *running_lane;
    const int64_t writes = lane.cta->launch.global_writes;
    lane.fruitless_polls = writes == lane.writes_at_last_poll ? lane.fruitless_polls + 1 : 0;
    lane.writes_at_last_poll = writes;
    if (lane.index == 0) lane.cta->launch.counts.polls++;
    if (lane.fruitless_polls > kMostFruitlessPolls)
        fault("deadlock: has polled ", kMostFruitlessPolls,
              " times, and nothing in global memory has changed");
    yield();
}

void common::wait_for_earlier_launches() {
    if (const std::function<void()> late = std::exchange(settings().before_wait, nullptr)) late();
    running_lane->may_touch_global = true;
}

void common::allow_next_launch() {
    if (!running_lane->may_touch_global) running_lane->cta->launch.passes_on_early_start = true;
}

}  // namespace instructions
}  // namespace halation::simulator
