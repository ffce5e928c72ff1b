// The key lists of a recipe, and the keys that they name.
#pragma once
#include "tests/runtime/harness/recipe.h"

namespace halation::tests {

class KeyLists {
public:
    explicit KeyLists(const Recipe &recipe);

    // True of every key if the recipe has no lists.
    bool name(int64_t request, int64_t key) const { return named_.empty() || named_[request][key]; }
    // Puts the lists and the ranges into `args`. With by_slot, `table` gives each request's pages.
    void add_to(halation_attention_args &args, Buffers &buffers, const std::vector<Numbers> &table) const;

private:
    int64_t heads() const { return r_.lists_per_head ? r_.kv_heads : 1; }
    int64_t length(int64_t request, int64_t token) const;
    int64_t entry(int64_t request, int64_t token, int64_t head, int64_t n) const;

    const Recipe &r_;
    std::vector<std::vector<bool>> named_;
};

}  // namespace halation::tests
