// Merges, appends and selections, on a device and in the reference.
#pragma once
#include <functional>
#include <string>

#include "tests/runtime/harness/case.h"

namespace halation::tests {

// States with random outs, but for the empty ones, which hold NaN.
struct MergeCase {
    using Lse = std::function<double(int64_t state, int64_t token, int64_t head)>;

    // `shape` is [N, T, H, D]. Without `lse`, some states are empty and the others lie near each other.
    MergeCase(int32_t type, const Shape &shape, Spacing spacing = Spacing::packed, const Lse &lse = {});

    halation_merge_args placed(const Mirror &mirror) const;
    // Runs it. Empty if the results are right, and no other byte changed.
    std::string fault(const support::Target &target, const char *kernel = nullptr) const;

    Buffers buffers;
    halation_merge_args args{};
};

// Random tokens for a cache that is shaped as the recipe says, and that holds NaN.
struct AppendCase {
    AppendCase(const Recipe &recipe, int64_t pages, const Numbers &slots, int32_t slot_type = HALATION_I32);

    halation_append_args placed(const Mirror &mirror) const;
    // Runs it, and then the reference on `buffers`. Empty if every byte agrees.
    std::string fault(const support::Target &target, const char *kernel = nullptr);

    Buffers buffers;
    halation_append_args args{};
};

// Random weights of both signs, for a recipe with one KV head. Its type may be FP8.
struct SelectCase {
    SelectCase(const Recipe &recipe, int32_t top_k);

    halation_select_args placed(const Mirror &mirror) const;
    // Runs it. Empty if the lists are right, and no other byte changed. They are then in `lists`.
    std::string fault(const support::Target &target, const char *kernel = nullptr, int32_t threads = 0);

    Case made;
    halation_tensor weights{}, chosen{};
    std::vector<std::vector<int32_t>> lists;
};

}  // namespace halation::tests
