#include "runtime/gpu/kernel_pair.h"

#include "runtime/abi/work_item.h"

namespace halation::internal {
namespace {

// As many tokens as requests is all but surely plain decode. A batch this large hides a launch that makes
// sure.
constexpr int32_t kLeastDoubtedBatch = 128;

}  // namespace

KernelPair choose_kernel_pair(const KernelSet &set, const AttentionCall &call, const char *forced) {
    const auto for_rows = [&](int32_t rows) { return &choose_kernel(set, call, rows, forced); };
    const auto is_narrow = [](const Kernel *kernel) { return kernel->rows <= kMostNarrowRows; };
    const Lengths &lengths = call.lengths;
    const int32_t most_rows = lengths.max_q_len * call.group;
    const int32_t one_token = std::min(call.group.value, kMostNarrowRows);
    const bool any_long = most_rows > kMostNarrowRows;

    if (call.has_lists()) return {for_rows(call.group), nullptr};
    if (call.chunk_invariant != 0) return {for_rows(kMaxLength), nullptr};
    if (call.batch_invariant != 0) {
        // A request's launch must not depend on its batch, nor on how many tokens are spare.
        if (!any_long) return {for_rows(one_token), nullptr};
        const Kernel *for_short = lengths.q_indptr ? for_rows(one_token) : nullptr,
                     *first = for_rows(kMaxLength);
        return {first, for_short == first && !is_narrow(first) ? nullptr : for_short};
    }
    if (!lengths.q_indptr || lengths.batch <= 1 ||
        lengths.total_tokens >= int64_t{lengths.batch} * lengths.max_q_len)
        return {for_rows(most_rows), nullptr};
    const int32_t mean_rows = divide_up(lengths.total_tokens, lengths.batch) * call.group;
    if (!any_long || (lengths.total_tokens == lengths.batch && lengths.batch < kLeastDoubtedBatch))
        return {for_rows(mean_rows), nullptr};

    // The mean of all but the longest request says what the short ones are like. If it is unknown, or others
    // inflate it, they get the tallest narrow tile, which is little slower for one token.
    const bool is_bounded = lengths.max_q_len < lengths.total_tokens;
    const int32_t others_rows =
        is_bounded ? divide_up(lengths.total_tokens - lengths.max_q_len, lengths.batch - 1) * call.group
                   : mean_rows;
    const Kernel *for_short = for_rows(std::min(others_rows, kMostNarrowRows));
    if (!is_narrow(for_short) && others_rows > kMostNarrowRows) for_short = for_rows(one_token);
    // If the tokens divide evenly, the long requests are probably all alike too.
    const bool alike = lengths.total_tokens % lengths.batch == 0 && mean_rows > kMostNarrowRows;
    const Kernel *first = for_rows(alike ? mean_rows : kMaxLength);
    const bool is_mixed = is_bounded || mean_rows > kMostNarrowRows;
    const bool takes_all = is_mixed && int64_t{lengths.batch} * call.kv_heads <= first->mixed_heads;
    return {first, takes_all || for_short == first ? nullptr : for_short};
}

}  // namespace halation::internal
