// What the launchers of both CPUs and GPUs know of ranges, lists and screens. Nothing that these tensors
// hold can send a kernel outside them.
#pragma once
#include "runtime/abi/work_item.h"

namespace halation::internal {

// A screen gives each group of this many keys these bits, for a tile of rows.
constexpr int32_t kScreenGroup = 16;
constexpr int32_t kSomeShown = 1, kSomeChanged = 2;  // a key that is hidden or biased is changed

// How a screen reads the mask. All but the last need whole groups of keys that lie side by side.
enum class MaskForm : int32_t { bytes, halves, words, any };

// Its number through the batch.
HALATION_PORTABLE int32_t token_number(const AttentionCall &call, const WorkItem &item, int32_t token) {
    return item.first_token + item.request * call.request_tokens + token;
}

// The item for one token's rows, from `first_head` of its group on. The request seems to end with that token,
// so a tile stops there. Its keys are those of the token's window and range.
HALATION_PORTABLE WorkItem token_item(const AttentionCall &call, Request request, int32_t index,
                                      int32_t kv_head, int32_t token, int32_t first_head, int32_t key_block) {
    request.q_len = token + 1;
    WorkItem item = whole_tile(call, request, index, kv_head, token * call.group + first_head, 1, key_block);
    if (call.range_words != 0) {
        const int32_t *range = static_cast<const int32_t *>(call.key_ranges.data) +
                               token_number(call, item, token) * call.key_ranges.stride[1];
        item.key_begin = greater(item.key_begin, lesser(range[0], kMaxLength));
        item.key_end = lesser(item.key_end, greater(range[call.range_words], 0));
    }
    item.key_end = greater(item.key_end, item.key_begin);
    item.first_key = item.key_begin / key_block * key_block;
    item.blocks = item.key_end > item.key_begin ? divide_up(item.key_end - item.first_key, key_block) : 0;
    return item;
}

// What an item needs to follow a list. A place counts the keys that the list's entries name.
struct ListMarks {
    int32_t list_end;   // no place from here on has a key of the item
    int32_t spare_key;  // one that the list names, which is loaded wherever a place has none
};

// The list of a token_item.
class KeyList {
public:
    HALATION_PORTABLE KeyList(const AttentionCall &call, const WorkItem &item) : call_(call), item_(item) {
        const int32_t token = token_number(call, item, item.q_len - 1);
        const int32_t room = call.entry_keys.divide(call.list_keys);
        entries_ = static_cast<const int32_t *>(call.key_lists.data) +
                   item.kv_head * call.key_lists.stride[1] + token * call.key_lists.stride[2];
        size_ = item.blocks == 0     ? 0
                : call.key_list_lens ? clamped(call.key_list_lens[token], 0, room)
                                     : room;
    }

    HALATION_PORTABLE int32_t size() const { return size_; }
    HALATION_PORTABLE const int32_t *address_of(int32_t n) const { return entries_ + n * call_.list_words; }

    // The first of the item's keys that an entry names, or -1.
    HALATION_PORTABLE int32_t first_key_of(int32_t entry) const {
        if (entry < 0 || entry > call_.entry_keys.divide(item_.key_end - 1)) return -1;
        const int32_t first = entry * call_.entry_keys;
        return first + call_.entry_keys > item_.key_begin ? greater(first, item_.key_begin) : -1;
    }

private:
    const AttentionCall &call_;
    const WorkItem &item_;
    const int32_t *entries_;
    int32_t size_;
};

// The request that holds a token, or else the last. With a bad q_indptr it is still one of the batch.
HALATION_PORTABLE int32_t request_of_token(const Lengths &lengths, int32_t token) {
    if (!lengths.q_indptr) return token / lengths.max_q_len;
    int32_t first = 0;
    for (int32_t count = lengths.batch; count > 1; count -= count / 2)
        if (lengths.q_indptr[first + count / 2] <= token) first += count / 2;
    return first;
}

// The keys that selection chooses from, for a token of the batch. A spare token has none.
HALATION_PORTABLE WorkItem candidates_of(const SelectCall &call, int32_t token, int32_t key_block) {
    if (call.lengths.batch == 0) return {};
    const int32_t index = request_of_token(call.lengths, token);
    const Request request = read_request(call, index);
    const int32_t own = token - request.first_token - index * call.request_tokens;
    return own >= 0 && own < request.q_len ? token_item(call, request, index, 0, own, 0, key_block)
                                           : WorkItem{};
}

// If there are no more than it wants, all are chosen.
HALATION_PORTABLE bool needs_scores(const SelectCall &call, const WorkItem &candidates) {
    return candidates.key_end - candidates.key_begin > call.top_k;
}

// Selection scores this many tokens and then chooses for them, so its scratch does not grow with the others.
constexpr int32_t kTokensAtOnce = 128;

// Orders the bits of floats as unsigned numbers.
HALATION_PORTABLE uint32_t rank_of_score(uint32_t bits) {
    return bits ^ (uint32_t(int32_t(bits) >> 31) | 1U << 31);
}

}  // namespace halation::internal
