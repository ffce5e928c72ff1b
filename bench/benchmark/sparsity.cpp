#include "bench/benchmark/sparsity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "bench/support/tensors.h"
#include "tests/reference/numbers.h"

namespace halation::benchmarks {

std::vector<int32_t> key_ranges_of(const Workload &w) {
    std::vector<int32_t> ranges;
    for (int64_t request = 0; request < w.batch(); request++)
        for (int64_t position = w.kv_lens[request] - w.q_lens[request]; position < w.kv_lens[request];
             position++)
            for (const int64_t later : {0, 1})
                ranges.push_back(static_cast<int32_t>((position / w.chunk + later) * w.chunk));
    return ranges;
}

std::vector<int32_t> key_lists_of(const Workload &w, int64_t first_slot) {
    std::vector<int32_t> lists;
    std::minstd_rand random(first_slot + 1);
    for (int64_t request = 0; request < w.batch(); first_slot += w.kv_lens[request++])
        for (int64_t token = 0; token < w.q_lens[request]; token++) {
            const int64_t keys = std::max<int64_t>(
                w.kv_lens[request] - (w.causal != 0 ? w.q_lens[request] - 1 - token : 0), 0);
            const int64_t count = std::min(keys, w.listed);
            // One from each of `count` equal stretches.
            for (int64_t n = 0; n < count; n++) {
                const int64_t first = n * keys / count, width = (n + 1) * keys / count - first;
                lists.push_back(static_cast<int32_t>((w.by_slot ? first_slot : 0) + first +
                                                     static_cast<int64_t>(random()) % width));
            }
            std::shuffle(lists.end() - count, lists.end(), random);
            lists.insert(lists.end(), w.listed - count, -1);
        }
    return lists;
}

std::vector<int32_t> mask_of(const Workload &w) {
    const int64_t tokens = w.q_lens[0], keys = w.kv_lens[0], bytes = support::element_bytes(w.mask);
    std::array<std::array<unsigned char, 4>, 2> elements{};  // that hide and show
    reference::store(elements[0].data(), w.mask, w.mask == HALATION_BOOL ? 0 : -INFINITY);
    reference::store(elements[1].data(), w.mask, w.mask == HALATION_BOOL ? 1 : 0);
    std::vector<int32_t> words((tokens * keys * bytes + 3) / 4);
    auto *next = reinterpret_cast<unsigned char *>(words.data());
    for (int64_t position = keys - tokens; position < keys; position++)
        for (int64_t key = 0; key < keys; key++)
            next = std::copy_n(elements[w.sees(position, key) ? 1 : 0].data(), bytes, next);
    return words;
}

}  // namespace halation::benchmarks
