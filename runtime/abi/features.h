// What a kernel can do, and what a call needs. A feature is declared here and nowhere else: the kernel list's
// options, each kernel's abilities, dispatch's refusals and the list of omitted kernels all follow from it.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "halation/halation.h"
#include "runtime/abi/call.h"

namespace halation::internal {

enum Ability : uint32_t {
    kContiguousKeys = 1U << 0,
    kPagedKeys = 1U << 1,
    kSameTypeCache = 1U << 2,
    kFp8Cache = 1U << 3,
    kBlockedLayout = 1U << 4,
    kUnaligned = 1U << 5,
    kSoftcap = 1U << 6,
    kLogitBiases = 1U << 7,
    kOtherFp8 = 1U << 8,
    kRopeIsValue = 1U << 9,
    kAlibi = 1U << 10,
    kKeyRanges = 1U << 11,
    kKeyLists = 1U << 12,
    kSkipping = 1U << 13,
    kFp8Queries = 1U << 14,
    kPackedMask = 1U << 15,
};

// A scale outside these cannot wait in the softmax's gain: hidden keys would regain their weight.
constexpr float kLeastUsualScale = 1e-20F, kMostUsualScale = 1e20F;

constexpr bool is_fp8(int32_t type) { return type >= HALATION_F8_E4M3FN && type <= HALATION_F8_E5M2; }

// True if its start, its strides and its rows are all multiples of 16 bytes.
template <int Rank>
bool is_aligned(const View<Rank> &view, int32_t type) {
    const int64_t bytes = is_fp8(type) || type == HALATION_BOOL ? 1 : type == HALATION_F32 ? 4 : 2;
    int64_t bits = reinterpret_cast<intptr_t>(view.data) | view.extent[0] * bytes;
    for (int n = 1; n < Rank; n++) bits |= view.extent[n] > 1 ? view.stride[n] * bytes : 0;
    return bits % 16 == 0;
}

// True if a screen may pack the mask into bits. That takes workspace, so the batch decides it.
inline bool may_pack_mask(const AttentionCall &call) {
    constexpr double kMostBits = 1U << 31, kSpareRows = 128;  // that a request's last tile may have
    return call.mask_type == HALATION_BOOL && call.batch_invariant == 0 && !call.has_lists() &&
           (call.mask.extent[2] <= 1 || call.group == 1) &&
           (call.lengths.total_tokens + kSpareRows * call.lengths.batch) * call.mask.extent[2] *
                   call.lengths.max_kv_len <=
               kMostBits;
}

struct Feature {
    Ability ability;
    // A kernel has it with any of the first options, and without the second. Either may be empty.
    std::string_view given_by, withheld_by;
    const char *description;  // ends "the kernel does not take ..."
    bool (*is_needed_by)(const AttentionCall &);
};

inline constexpr std::array kFeatures{
    Feature{kContiguousKeys, "also_contiguous", "", "dense or ragged keys",
            [](const AttentionCall &call) { return call.paged == 0; }},
    Feature{kPagedKeys, "", "", "a paged cache", [](const AttentionCall &call) { return call.paged != 0; }},
    Feature{kSameTypeCache, "", "fp8", "keys of Q's type",
            [](const AttentionCall &call) { return !is_fp8(call.cache_type); }},
    Feature{kFp8Cache, "fp8", "", "an FP8 cache",
            [](const AttentionCall &call) { return is_fp8(call.cache_type); }},
    Feature{kOtherFp8, "fp8", "only_e4m3", "a format other than e4m3fn",
            [](const AttentionCall &call) {
                return is_fp8(call.cache_type) && call.cache_type != HALATION_F8_E4M3FN;
            }},
    Feature{kBlockedLayout, "general", "", "the blocked layout",
            [](const AttentionCall &call) { return call.blocked != 0; }},
    Feature{kUnaligned, "unaligned,general", "", "rows that are not aligned to 16 bytes",
            [](const AttentionCall &call) {
                return call.blocked == 0 &&
                       !(is_aligned(call.q, call.query_type) && is_aligned(call.q_rope, call.type) &&
                         is_aligned(call.out, call.type) && is_aligned(call.k, call.cache_type) &&
                         is_aligned(call.v, call.cache_type));
            }},
    Feature{kSoftcap, "softcap", "", "a soft cap or an unusual scale",
            [](const AttentionCall &call) {
                return call.softcap > 0 || call.scale < kLeastUsualScale || call.scale > kMostUsualScale;
            }},
    Feature{kAlibi, "alibi,biases", "", "ALiBi",
            [](const AttentionCall &call) { return call.has_alibi != 0; }},
    Feature{kLogitBiases, "biases", "", "a mask",
            [](const AttentionCall &call) {
                return call.mask_type != HALATION_DTYPE_NONE && !may_pack_mask(call);
            }},
    Feature{kPackedMask, "packed_mask,biases", "", "a mask of booleans", may_pack_mask},
    Feature{kRopeIsValue, "rope_is_value", "", "a value that is the whole key",
            [](const AttentionCall &call) { return call.rope_dim > 0 && call.value_dim > call.key_dim; }},
    Feature{kKeyRanges, "ranges", "", "key_ranges",
            [](const AttentionCall &call) { return call.range_words != 0; }},
    Feature{kKeyLists, "lists", "", "key_lists", [](const AttentionCall &call) { return call.has_lists(); }},
    // It screens a mask, and skips the blocks that are hidden. That changes only the time.
    Feature{kSkipping, "skipping,packed_mask", "", "blocks to skip",
            [](const AttentionCall & /*call*/) { return false; }},
    Feature{kFp8Queries, "fp8_queries", "", "FP8 queries",
            [](const AttentionCall &call) { return is_fp8(call.query_type); }},
};

inline uint32_t needed_abilities(const AttentionCall &call) {
    // Unrolled, so that a call pays for no loop and no indirect jumps.
    const auto of_all = [&](const auto &...features) {
        return ((features.is_needed_by(call) ? uint32_t{features.ability} : 0) | ...);
    };
    return std::apply(of_all, kFeatures);
}

// True if a word is in both lists, which have commas between their words.
constexpr bool has_option(std::string_view options, std::string_view wanted) {
    const auto take_first = [](std::string_view &list) {
        const std::string_view first = list.substr(0, list.find(','));
        list.remove_prefix(std::min(first.size() + 1, list.size()));
        return first;
    };
    while (!options.empty()) {
        const std::string_view option = take_first(options);
        for (std::string_view rest = wanted; !rest.empty();)
            if (take_first(rest) == option) return true;
    }
    return false;
}

// Of a kernel with these options, from a generator for paged keys or else for contiguous ones.
constexpr uint32_t abilities_of(std::string_view options, bool paged) {
    uint32_t abilities = 0;
    for (const Feature &feature : kFeatures)
        if ((feature.given_by.empty() || has_option(options, feature.given_by)) &&
            !has_option(options, feature.withheld_by))
            abilities |= feature.ability;
    return paged || (abilities & kContiguousKeys) != 0 ? abilities
                                                       : abilities ^ (kPagedKeys | kContiguousKeys);
}

}  // namespace halation::internal
