#include "runtime/cpu/look_ahead.h"

#include <algorithm>
#include <cstring>

namespace halation::internal {
namespace {

// A set takes no more of a token than this, so that two sets of a block fit any second-level cache.
constexpr int32_t kSetBytes = 2048;
// In smaller pages the addresses break off too soon for their order to matter.
constexpr int32_t kLeastSetPage = 4;

int32_t most_set_heads(const AttentionCall &call, const CacheSide &k, const CacheSide &v) {
    if (call.blocked != 0 || call.has_lists() || (call.paged != 0 && call.page_size.value < kLeastSetPage))
        return 1;
    for (const CacheSide *side : {&k, &v})
        if (side->cache.stride[3] != side->words(side->channels)) return 1;
    return std::max(std::min(kSetBytes / k.row_bytes(), call.kv_heads), 1);
}

int64_t address_of(const std::byte *pointer) { return reinterpret_cast<intptr_t>(pointer); }

}  // namespace

LookAhead::LookAhead(const AttentionCall &call)
    : call_(call),
      k_(CacheSide::keys_of(call)),
      v_(CacheSide::values_of(call)),
      most_set_heads_(most_set_heads(call, k_, v_)) {}

void LookAhead::lay_out(const Kernel &kernel, Carver &carver) {
    keys_ = kernel.key_block;
    // Each of a key's two rows may start and end within a line.
    capacity_ = keys_ * ((k_.row_bytes() + v_.row_bytes()) / kLineBytes + 4);
    carver.take(lines_.distances, capacity_ + kMostPrefetches);
    carver.take(pattern_, 2 * keys_);
}

void LookAhead::start(int32_t first_head, int32_t heads) {
    first_head_ = first_head;
    heads_ = heads;
    for (set_heads_ = most_set_heads_; heads % set_heads_ != 0 || keys_ % set_heads_ != 0;) set_heads_--;
    share_keys_ = keys_ / set_heads_;
    next_set_ = set_heads_ % heads;
    next_key_ = lines_.count = 0;
    std::fill_n(lines_.distances, kMostPrefetches, 0);
}

Lines LookAhead::next_lines(const Located &here, const Located *next) {
    const Located *block = next_set_ == 0 ? next : &here;
    if (block == nullptr) return {lines_.first, lines_.distances, 0};
    const Rows keys = k_.rows(first_head_ + next_set_, block->key_offsets + next_key_);
    const Rows values = v_.rows(first_head_ + next_set_, block->value_offsets + next_key_);
    if ((next_key_ += share_keys_) == keys_) {
        next_key_ = 0;
        next_set_ = next_set_ + set_heads_ == heads_ ? 0 : next_set_ + set_heads_;
    }

    lines_.first = k_.row(keys, 0);
    if (lies_as_before(keys, values) && lines_.count > 0) return lines_;
    lines_.count = 0;
    if (call_.blocked == 0) {
        list_rows(keys, values, set_heads_, 1);
    } else if (const int32_t page = call_.page_size.value; keys_ % page == 0 && !call_.has_lists()) {
        list_rows(keys, values, page, page);
    } else {
        list_blocked(keys, k_, kRunBytes / k_.word_bytes, 2);
        list_blocked(values, v_, 1, 0);
    }
    std::fill_n(lines_.distances + lines_.count, kMostPrefetches, 0);
    return lines_;
}

// The rows of most shares lie as those of the last did, and then its list serves again.
bool LookAhead::lies_as_before(const Rows &keys, const Rows &values) {
    int64_t differences = 0;
    const auto note = [&](int64_t &before, int64_t now) {
        differences |= before ^ now;
        before = now;
    };
    int64_t *pattern = pattern_;
    for (const int64_t *offsets : {keys.offsets, values.offsets})
        for (int64_t key = 1, first = offsets[0], count = share_keys_; key < count; key++)
            note(*pattern++, offsets[key] - first);
    note(pattern[0], address_of(v_.row(values, 0)) - address_of(lines_.first));
    note(pattern[1], address_of(lines_.first) % kLineBytes);
    return differences == 0;
}

LookAhead::Span LookAhead::span_of(const std::byte *start, int64_t bytes) const {
    const uint64_t reach = reinterpret_cast<uintptr_t>(start) % kLineBytes + bytes;
    return {address_of(start) - address_of(lines_.first),
            bytes > 0 ? static_cast<int32_t>((reach + kLineBytes - 1) / kLineBytes) : 0};
}

// Lists `count` lines, in pairs that each move on by `step`. It may write up to three more.
void LookAhead::list_pairs(int64_t one, int64_t other, int64_t step, int32_t count) {
    using Pair = int64_t __attribute__((vector_size(16)));
    int64_t *end = lines_.distances + lines_.count;
    lines_.count += count;
    Pair pair{one, other};
    for (int32_t n = 0; n < count; n += 4)
        for (const int32_t at : {n, n + 2}) {
            std::memcpy(end + at, &pair, sizeof pair);
            pair += step;
        }
}

void LookAhead::list_rest(const Span &span, int32_t skipped) {
    const int64_t first = span.distance + int64_t{kLineBytes} * skipped;
    list_pairs(first, first + kLineBytes, int64_t{kLineBytes} * 2, span.lines - skipped);
}

// As many rows as a block has keys, of which `joined` lie together at every step-th key. K's lines and V's
// take turns, since a core keeps more misses in flight when it follows two streams.
void LookAhead::list_rows(const Rows &keys, const Rows &values, int32_t joined, int32_t step) {
    const int64_t key_bytes = int64_t{joined} * k_.row_bytes(),
                  value_bytes = int64_t{joined} * v_.row_bytes();
    for (int32_t key = 0, count = keys_ / joined * step; key < count; key += step) {
        const Span of_key = span_of(k_.row(keys, key), key_bytes),
                   of_value = span_of(v_.row(values, key), value_bytes);
        const int32_t both = std::min(of_key.lines, of_value.lines);
        list_pairs(of_key.distance, of_value.distance, kLineBytes, 2 * both);
        list_rest(of_key.lines > both ? of_key : of_value, both);
    }
}

// A key has `step` words in each of the runs that its channels make along the cache's `dimension`, and the
// keys of a page follow each other in them. Scattered keys would outgrow the list, which then ends early.
void LookAhead::list_blocked(const Rows &rows, const CacheSide &side, int32_t step, int32_t dimension) {
    const int64_t stride = side.cache.stride[dimension], runs = side.channels / step;
    for (int32_t key = 0, keys = 1; key < keys_; key += keys) {
        for (keys = 1; key + keys < keys_ && rows.offsets[key + keys] == rows.offsets[key + keys - 1] + step;)
            keys++;
        const int64_t words = int64_t{keys} * step, joined = words == stride ? runs : 1;
        for (int64_t run = 0; run < runs; run += joined) {
            const Span span = span_of(side.row(rows, key) + run * stride * side.word_bytes,
                                      joined * words * side.word_bytes);
            if (lines_.count + span.lines > capacity_) return;
            list_rest(span, 0);
        }
    }
}

}  // namespace halation::internal
