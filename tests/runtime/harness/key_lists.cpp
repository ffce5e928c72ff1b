#include "tests/runtime/harness/key_lists.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "tests/reference/elements.h"
#include "tests/reference/numbers.h"

namespace halation::tests {

KeyLists::KeyLists(const Recipe &recipe) : r_(recipe) {
    for (int64_t request = 0; request < r_.batch() && r_.list_entries > 0; request++) {
        std::vector<bool> &named = named_.emplace_back(r_.kv_lens[request]);
        for (int64_t token = 0; token < r_.q_lens[request]; token++)
            for (int64_t n = 0; n < heads() * length(request, token); n++) {
                const int64_t first = entry(request, token, n % heads(), n / heads()) * r_.key_run;
                for (int64_t key = first;
                     first >= 0 && key < std::min(first + r_.key_run, r_.kv_lens[request]); key++)
                    named[key] = true;
            }
    }
}

int64_t KeyLists::length(int64_t request, int64_t token) const {
    if (!r_.list_lens) return r_.list_entries;
    return static_cast<int64_t>(mix({r_.seed, r_.identity(request), r_.token_identity(request, token)}) %
                                (r_.list_entries + 1));
}

int64_t KeyLists::entry(int64_t request, int64_t token, int64_t head, int64_t n) const {
    constexpr std::array<int64_t, 4> kWild{-1, INT32_MIN, INT32_MAX, 1 << 30};
    const uint64_t list = mix({r_.seed, r_.identity(request), r_.token_identity(request, token), head});
    const uint64_t draw = mix({static_cast<int64_t>(list), n});
    // A third of the lists name only keys that the token sees, and so have whole blocks.
    const bool is_clean = list % 3 == 0;
    if (list % 3 == 1 && n >= static_cast<int64_t>(list / 3 % r_.list_entries)) return -1;
    if (!is_clean && draw % 8 == 0) return kWild.at(draw / 8 % kWild.size());
    const int64_t keys =
        r_.causal ? std::max<int64_t>(r_.position(request, token) + 1, 0) : r_.kv_lens[request];
    return static_cast<int64_t>(draw / 32 % std::max<int64_t>(keys / r_.key_run + (is_clean ? 0 : 2), 1));
}

void KeyLists::add_to(halation_attention_args &args, Buffers &buffers,
                      const std::vector<Numbers> &table) const {
    const int64_t tokens = std::accumulate(r_.q_lens.begin(), r_.q_lens.end(), r_.spare_tokens);
    if (r_.range) args.key_ranges = buffers.make(r_.index_type, {tokens, 2}, r_.spacing);
    if (r_.list_entries > 0)
        args.key_lists = buffers.make(r_.index_type, {tokens, heads(), r_.list_entries}, r_.spacing);
    if (r_.list_lens) args.key_list_lens = buffers.make(r_.index_type, {tokens});
    args.key_run = static_cast<int32_t>(r_.key_run);
    const auto write = [&](const halation_tensor &tensor, std::initializer_list<int64_t> at, int64_t value) {
        reference::store(reference::address(tensor, at), r_.index_type, static_cast<double>(value));
    };
    for (int64_t request = 0, number = 0; request < r_.batch(); request++)
        for (int64_t token = 0; token < r_.q_lens[request]; token++, number++) {
            if (r_.range) {
                const auto [begin, end] = r_.range(r_.position(request, token));
                write(args.key_ranges, {number, 0}, begin);
                write(args.key_ranges, {number, 1}, end);
            }
            if (r_.list_lens) write(args.key_list_lens, {number}, length(request, token));
            for (int64_t n = 0; n < heads() * r_.list_entries; n++) {
                int64_t named = entry(request, token, n % heads(), n / heads());
                if (r_.by_slot && named >= 0 && named < 1 << 30)
                    named = named < r_.kv_lens[request]
                                ? table[request][named / r_.page] * r_.page + named % r_.page
                                : -1;
                write(args.key_lists, {number, n % heads(), n / heads()}, named);
            }
        }
}

}  // namespace halation::tests
