// A wrong prefetch changes no result, so these look at the lists themselves.
#include "runtime/cpu/look_ahead.h"

#include <gtest/gtest.h>

#include <set>

namespace halation::internal {
namespace {

constexpr int32_t kHeads = 4, kKeys = 32, kDim = 64, kPages = 8;

// A bf16 cache whose blocks take its pages from the last to the first.
class LookingAhead : public testing::Test {
protected:
    using LineSet = std::multiset<uintptr_t>;

    // The strides of a key, of a run of its channels, and of a head.
    struct Strides {
        int64_t slot, run, head;
    };

    void lay_out(int32_t page, Strides of_keys, Strides of_values, int64_t misalignment = 0) {
        const int64_t page_words = int64_t{page} * kHeads * kDim;
        memory_.resize(2 * kPages * page_words + 2 * kLineBytes);
        uint16_t *start = memory_.data() + misalignment;
        start += (kLineBytes - reinterpret_cast<uintptr_t>(memory_.data()) % kLineBytes) / 2;
        call.k = {start, {1, of_keys.slot, of_keys.run, of_keys.head, page_words}, {}};
        call.v = {
            start + kPages * page_words, {of_values.run, of_values.slot, 1, of_values.head, page_words}, {}};
        call.k_format.type = call.v_format.type = HALATION_BF16;
        call.kv_heads = kHeads;
        call.key_dim = call.value_dim = kDim;
        call.page_size = Divisor::of(page);
        call.paged = 1;
        for (int32_t key = 0; key < 3 * kKeys; key++) {
            const int64_t first = (kPages - 1 - key / page) * page_words;
            key_offsets_.push_back(first + key % page * of_keys.slot);
            value_offsets_.push_back(first + key % page * of_values.slot);
        }
    }

    // What the folds of the first two blocks are told to prefetch.
    LineSet listed() {
        Kernel kernel{};
        kernel.key_block = kKeys;
        LookAhead ahead(call);
        Carver sizes(nullptr);
        ahead.lay_out(kernel, sizes);
        std::vector<int64_t> scratch(sizes.used() / sizeof(int64_t));
        Carver carver(reinterpret_cast<std::byte *>(scratch.data()));
        ahead.lay_out(kernel, carver);
        ahead.start(0, kHeads);
        LineSet all;
        for (int32_t fold = 0; fold < 2 * kHeads; fold++) {
            const Located next = block(fold / kHeads + 1);
            const Lines lines = ahead.next_lines(block(fold / kHeads), &next);
            for (int32_t n = 0; n < lines.count; n++) all.insert(line_of(lines.first + lines.distances[n]));
        }
        return all;
    }

    // Every line of the second block, which lies between the first prefetches and the last.
    void expect_second_block_in(const LineSet &lines, int32_t key_run) {
        for (int32_t key = kKeys; key < 2 * kKeys; key++)
            for (int32_t head = 0; head < kHeads; head++)
                for (int32_t d = 0; d < kDim; d++) {
                    const int64_t in_key = d % key_run + d / key_run * call.k.stride[2];
                    ASSERT_GT(lines.count(line_at(call.k, head, key_offsets_[key] + in_key)), 0) << key;
                    ASSERT_GT(lines.count(line_at(call.v, head, value_offsets_[key] + d * call.v.stride[0])),
                              0)
                        << key;
                }
    }

    static constexpr size_t kLinesOfTwoBlocks = 2 * 2 * kKeys * kHeads * kDim * 2 / kLineBytes;
    AttentionCall call{};

private:
    Located block(int64_t n) {
        return {nullptr, nullptr, nullptr, &key_offsets_[n * kKeys], &value_offsets_[n * kKeys]};
    }
    static uintptr_t line_of(const void *address) {
        return reinterpret_cast<uintptr_t>(address) / kLineBytes;
    }
    static uintptr_t line_at(const View<5> &cache, int32_t head, int64_t offset) {
        return line_of(static_cast<uint16_t *>(cache.data) + head * cache.stride[3] + offset);
    }

    std::vector<uint16_t> memory_;
    std::vector<int64_t> key_offsets_, value_offsets_;
};

TEST_F(LookingAhead, NhdHeadsShareOutEachLineOnce) {
    constexpr Strides kNhd{int64_t{kHeads} * kDim, 1, kDim};
    lay_out(16, kNhd, kNhd);
    const LineSet lines = listed();
    expect_second_block_in(lines, kDim);
    EXPECT_EQ(lines.size(), kLinesOfTwoBlocks);
}

TEST_F(LookingAhead, UnalignedRowsAreListedToTheirEnds) {
    constexpr Strides kHnd{kDim, 1, int64_t{16} * kDim};
    lay_out(16, kHnd, kHnd, 5);
    expect_second_block_in(listed(), kDim);
}

TEST_F(LookingAhead, BlockedPagesAreListedWhole) {
    call.blocked = 1;
    lay_out(16, {8, int64_t{16} * 8, int64_t{16} * kDim}, {1, 16, int64_t{16} * kDim});
    const LineSet lines = listed();
    expect_second_block_in(lines, 8);
    EXPECT_EQ(lines.size(), kLinesOfTwoBlocks);
}

TEST_F(LookingAhead, OfALongBlockedPageOnlyTheBlockIsListed) {
    call.blocked = 1;
    lay_out(128, {8, int64_t{128} * 8, int64_t{128} * kDim}, {1, 128, int64_t{128} * kDim});
    const LineSet lines = listed();
    expect_second_block_in(lines, 8);
    EXPECT_EQ(lines.size(), kLinesOfTwoBlocks);
}

}  // namespace
}  // namespace halation::internal
