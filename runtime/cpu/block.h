// Where a block's keys and values lie.
#pragma once
#include <cstddef>

#include "runtime/cpu/plan.h"

namespace halation::internal {

// Row j starts offsets[j] words past `first`.
struct Rows {
    std::byte *first;
    int64_t *offsets;
};

struct Block {
    Rows keys, values;
};

// What the `locate` part finds for each key. The offsets are those of KV head 0.
struct Located {
    int32_t *numbers, *pages, *slots;
    int64_t *key_offsets, *value_offsets;
};

// The cache of K or of V. MLA keeps the rest of each key in the second.
struct CacheSide {
    const View<5> &cache;
    const Format &format;
    int32_t channels;
    int32_t word_bytes = static_cast<int32_t>(element_bytes(format.type));

    static CacheSide keys_of(const AttentionCall &call) { return {call.k, call.k_format, call.key_dim}; }
    static CacheSide values_of(const AttentionCall &call) {
        return {call.v, call.v_format, call.rope_dim > 0 ? call.rope_dim : call.value_dim};
    }

    int32_t words(int32_t count) const { return format.bytes_of(count) / word_bytes; }
    int32_t row_bytes() const { return format.bytes_of(channels); }
    Rows rows(int32_t head, int64_t *offsets) const {
        return {static_cast<std::byte *>(cache.data) + head * cache.stride[3] * word_bytes, offsets};
    }
    std::byte *row(const Rows &rows, int32_t key) const {
        return rows.first + rows.offsets[key] * word_bytes;
    }
};

}  // namespace halation::internal
