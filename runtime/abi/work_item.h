// Turns a request's lengths into work items. Compiled for the host and for GPUs. Lengths are clamped
// here, so that a bad entry cannot send a kernel outside its tensors.
#pragma once
#include "runtime/abi/call.h"

namespace halation::internal {

HALATION_PORTABLE int32_t lesser(int32_t a, int32_t b) { return a < b ? a : b; }
HALATION_PORTABLE int32_t greater(int32_t a, int32_t b) { return a > b ? a : b; }
HALATION_PORTABLE int32_t clamped(int32_t x, int32_t low, int32_t high) {
    return lesser(greater(x, low), high);
}
HALATION_PORTABLE int32_t divide_up(int32_t x, int32_t by) { return (x + by - 1) / by; }

struct Request {
    int32_t first_token;  // in q and out
    int32_t q_len, kv_len;
    int32_t first_position;
    int32_t kv_offset;  // its first entry in a CSR table, or its first slot in ragged K and V
};

// A request with its own queries, and the most keys that any may have.
HALATION_PORTABLE Request read_queries(const Lengths &lengths, int32_t index) {
    Request request{0, lengths.max_q_len, lengths.max_kv_len, 0, 0};
    if (lengths.q_indptr) {
        request.first_token = clamped(lengths.q_indptr[index], 0, lengths.total_tokens);
        const int32_t end = clamped(lengths.q_indptr[index + 1], request.first_token, lengths.total_tokens);
        request.q_len = lesser(end - request.first_token, lengths.max_q_len);
    }
    return request;
}

HALATION_PORTABLE Request read_request(const AttentionCall &call, int32_t index) {
    const Lengths &lengths = call.lengths;
    Request request = read_queries(lengths, index);
    if (lengths.kv_lens) request.kv_len = clamped(lengths.kv_lens[index], 0, lengths.max_kv_len);
    if (lengths.kv_indptr) {
        request.kv_offset = clamped(lengths.kv_indptr[index], 0, lengths.kv_indptr_limit);
        const int32_t end = clamped(lengths.kv_indptr[index + 1], request.kv_offset, lengths.kv_indptr_limit);
        int64_t keys = int64_t{end - request.kv_offset} * (call.paged ? call.page_size.value : 1);
        if (lengths.kv_last_page_len && keys > 0)
            keys -= call.page_size - clamped(lengths.kv_last_page_len[index], 1, call.page_size);
        request.kv_len = int32_t(keys < request.kv_len ? keys : request.kv_len);
    }
    request.first_position = lengths.q_positions
                                 ? clamped(lengths.q_positions[index], -kMaxLength, kMaxLength - 1)
                                 : request.kv_len - request.q_len;
    return request;
}

// The tokens from this one on belong to no request. They pad a graph's batch, and their result is empty.
HALATION_PORTABLE int32_t first_spare_token(const Lengths &lengths) {
    return lengths.q_indptr ? clamped(lengths.q_indptr[lengths.batch], 0, lengths.total_tokens)
                            : lengths.total_tokens;
}

// A tile of query rows against a run of key blocks: what one run of the algorithm computes.
// A row is a (token, head of the group) pair. The field names are the algorithm's.
struct WorkItem {
    int32_t request, kv_head, first_row;
    int32_t first_token, q_len, first_position, kv_offset;
    int32_t key_begin, key_end;  // covers the keys that some row sees; no other is loaded
    // The run of blocks. It starts at a multiple of the block size, or with a list at that place in the list.
    int32_t first_key, blocks;
    int32_t partial;  // the slot that takes its state, or -1 if it writes the result
};

// The item that covers all the keys of one tile.
HALATION_PORTABLE WorkItem whole_tile(const AttentionCall &call, const Request &request, int32_t index,
                                      int32_t kv_head, int32_t first_row, int32_t rows, int32_t key_block) {
    const int32_t first = request.first_position + call.group.divide(first_row);
    const int32_t last =
        request.first_position + lesser(call.group.divide(first_row + rows - 1), request.q_len - 1);
    const int32_t begin = greater(0, first - call.window_left);
    const int32_t end = lesser(request.kv_len - 1 - call.window_right, last) + call.window_right + 1;
    const int32_t first_key = begin / key_block * key_block;
    return {index,
            kv_head,
            first_row,
            request.first_token,
            request.q_len,
            request.first_position,
            request.kv_offset,
            begin,
            end,
            first_key,
            end > begin ? divide_up(end - first_key, key_block) : 0,
            -1};
}

// Drops those of an item's blocks that hold none of the keys from `first` to `last`.
HALATION_PORTABLE void keep_blocks_of(WorkItem &item, int32_t first, int32_t last, int32_t key_block) {
    const int32_t end = item.first_key + item.blocks * key_block;
    const int32_t skipped = (clamped(first, item.first_key, end) - item.first_key) / key_block;
    const int32_t reached = divide_up(clamped(last + 1, item.first_key, end) - item.first_key, key_block);
    item.first_key += skipped * key_block;
    item.blocks = greater(reached - skipped, 0);
}

}  // namespace halation::internal
