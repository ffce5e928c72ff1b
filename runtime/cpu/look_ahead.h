// Lists the cache lines that a task's folds should prefetch. Memory is fastest in the order of its addresses,
// and in `nhd` a token's heads lie side by side. So the folds of such a set of heads share out the lines of
// the next set by address, whichever heads those belong to.
#pragma once
#include "runtime/cpu/block.h"
#include "runtime/cpu/carver.h"

namespace halation::internal {

// Line n lies distances[n] bytes past `first`.
struct Lines {
    std::byte *first;
    int64_t *distances;
    int32_t count;
};

class LookAhead {
public:
    explicit LookAhead(const AttentionCall &call);
    void lay_out(const Kernel &kernel, Carver &carver);

    void start(int32_t first_head, int32_t heads);
    // For the next fold: ask once for each head of each block. After the last block `next` is null.
    Lines next_lines(const Located &here, const Located *next);

private:
    // Some bytes, which start `distance` past the first line of the list.
    struct Span {
        int64_t distance;
        int32_t lines;
    };

    bool lies_as_before(const Rows &keys, const Rows &values);
    Span span_of(const std::byte *start, int64_t bytes) const;
    void list_pairs(int64_t one, int64_t other, int64_t step, int32_t count);
    void list_rest(const Span &span, int32_t skipped);
    void list_rows(const Rows &keys, const Rows &values, int32_t joined, int32_t step);
    void list_blocked(const Rows &rows, const CacheSide &side, int32_t step, int32_t dimension);

    const AttentionCall &call_;
    CacheSide k_, v_;
    int32_t most_set_heads_;
    // Of the kernel in hand:
    int32_t keys_ = 0, capacity_ = 0;
    Lines lines_{};
    int64_t *pattern_ = nullptr;  // how the rows that were listed lie to each other
    // Of the task in hand:
    int32_t first_head_ = 0, heads_ = 0, set_heads_ = 1, share_keys_ = 0;
    int32_t next_set_ = 0, next_key_ = 0;  // the first head and the first key of the next share
};

}  // namespace halation::internal
