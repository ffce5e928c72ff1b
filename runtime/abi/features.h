// What a kernel can do, and what a call needs. A feature is declared here and nowhere else: the kernel list's
// options, each kernel's abilities, dispatch's refusals and the list of omitted kernels all follow from it.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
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
    kQueryScale = 1U << 16,
    // A call whose K and V are not of one plain dtype needs one of these.
    kQ8_0 = 1U << 17,
    kQ4_0 = 1U << 18,
    kQ8_0OverQ4_0 = 1U << 19,
    kQ8_0Keys = 1U << 20,
    kNvfp4 = 1U << 21,
    kMxfp4 = 1U << 22,
    kScaledBy128 = 1U << 23,
    kScaledBy64 = 1U << 24,
    kAnyFormat = 1U << 25,
    kTokenScales = 1U << 26,
    kWideQueries = 1U << 27,
};

// A scale outside these cannot wait in the softmax's gain: hidden keys would regain their weight.
constexpr float kLeastUsualScale = 1e-20F, kMostUsualScale = 1e20F;

constexpr int32_t kTypeCount = HALATION_F8_E8M0 + 1;

constexpr bool is_fp8(int32_t type) { return type >= HALATION_F8_E4M3FN && type <= HALATION_F8_E5M2; }

constexpr int64_t element_bytes(int32_t type) {
    if (type == HALATION_BF16 || type == HALATION_F16) return 2;
    if (type == HALATION_F32 || type == HALATION_I32) return 4;
    return type == HALATION_I64 ? 8 : type == HALATION_DTYPE_NONE ? 0 : 1;
}

constexpr std::array<int32_t, 3> kBlockScaleTypes{HALATION_F32, HALATION_F8_E4M3FN, HALATION_F8_E8M0};

// A pair of formats that a kernel can be compiled for.
struct TunedFormats {
    Ability ability;
    Storage keys;
    std::optional<Storage> values;  // or MLA's rope. Without it, they have the kernel's own type
    int32_t alignment = 16;         // that a GPU needs of the quantized rows, in bytes
    int32_t scale_type = HALATION_DTYPE_NONE, block_channels = 0;
};

inline constexpr std::array kTunedFormats{
    TunedFormats{kQ8_0, Storage::q8_0, Storage::q8_0, 4},
    TunedFormats{kQ4_0, Storage::q4_0, Storage::q4_0, 4},
    TunedFormats{kQ8_0OverQ4_0, Storage::q8_0, Storage::q4_0, 4},
    TunedFormats{kQ8_0Keys, Storage::q8_0, {}, 4},
    TunedFormats{kNvfp4, Storage::e2m1, Storage::e2m1, 16, HALATION_F8_E4M3FN, 16},
    TunedFormats{kMxfp4, Storage::e2m1, Storage::e2m1, 4, HALATION_F8_E8M0, 32},
    TunedFormats{kScaledBy128, Storage::scaled_e4m3, {}, 16, HALATION_F32, 128},
    TunedFormats{kScaledBy64, Storage::scaled_e4m3, {}, 16, HALATION_F8_E8M0, 64},
};

// Null if the call's are no such pair.
inline const TunedFormats *tuned_formats_of(const AttentionCall &call) {
    if (call.is_uniform()) return nullptr;
    for (const TunedFormats &pair : kTunedFormats) {
        const auto is = [&](const Format &format, Storage storage) {
            return format.storage == storage && format.scale_type == pair.scale_type &&
                   format.block_channels == pair.block_channels;
        };
        if (is(call.k_format, pair.keys) &&
            (pair.values ? is(call.v_format, *pair.values) : call.v_format.type == call.type))
            return &pair;
    }
    return nullptr;
}

template <Ability Wanted>
bool is_stored_as(const AttentionCall &call) {
    const TunedFormats *pair = tuned_formats_of(call);
    return !call.is_uniform() && Wanted == (pair != nullptr ? pair->ability : kAnyFormat);
}

inline bool has_fp8_cache(const Cache &cache) { return cache.is_uniform() && is_fp8(cache.k_format.type); }

// The bits of its start and of its strides, in bytes.
template <int Rank>
int64_t address_bits(const View<Rank> &view, int32_t type) {
    int64_t bits = reinterpret_cast<intptr_t>(view.data);
    for (int n = 1; n < Rank; n++) bits |= view.extent[n] > 1 ? view.stride[n] * element_bytes(type) : 0;
    return bits;
}

// True if its start, its strides and its rows are all multiples of `bytes`.
template <int Rank>
bool is_aligned(const View<Rank> &view, int32_t type, int32_t bytes = 16) {
    return ((address_bits(view, type) | view.extent[0] * element_bytes(type)) & (bytes - 1)) == 0;
}

inline bool has_aligned_cache(const AttentionCall &call) {
    const TunedFormats *pair = tuned_formats_of(call);
    const auto side_is = [&](const View<5> &rows, const View<4> &block_scales, const Format &format) {
        if (pair == nullptr || !is_quantized(format.storage)) return is_aligned(rows, format.type);
        return is_aligned(rows, format.type, pair->alignment) &&
               address_bits(block_scales, format.scale_type) % 4 == 0;
    };
    return side_is(call.k, call.k_block_scale, call.k_format) &&
           side_is(call.v, call.v_block_scale, call.v_format);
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
    Feature{kSameTypeCache, "",
            "fp8,any_format,q8_0,q4_0,q8_0_q4_0,q8_0_keys,nvfp4,mxfp4,scaled_by_128,scaled_by_64",
            "keys of Q's type",
            [](const AttentionCall &call) { return call.is_uniform() && !is_fp8(call.k_format.type); }},
    Feature{kFp8Cache, "fp8", "", "an FP8 cache",
            [](const AttentionCall &call) { return has_fp8_cache(call); }},
    Feature{kOtherFp8, "fp8", "only_e4m3", "a format other than e4m3fn",
            [](const AttentionCall &call) {
                return has_fp8_cache(call) && call.k_format.type != HALATION_F8_E4M3FN;
            }},
    Feature{kQ8_0, "q8_0,any_format", "", "q8_0", is_stored_as<kQ8_0>},
    Feature{kQ4_0, "q4_0,any_format", "", "q4_0", is_stored_as<kQ4_0>},
    Feature{kQ8_0OverQ4_0, "q8_0_q4_0,any_format", "", "q8_0 keys and q4_0 values",
            is_stored_as<kQ8_0OverQ4_0>},
    Feature{kQ8_0Keys, "q8_0_keys,any_format", "", "q8_0 keys and 16-bit values", is_stored_as<kQ8_0Keys>},
    Feature{kNvfp4, "nvfp4,any_format", "", "NVFP4", is_stored_as<kNvfp4>},
    Feature{kMxfp4, "mxfp4,any_format", "", "MXFP4", is_stored_as<kMxfp4>},
    Feature{kScaledBy128, "scaled_by_128,any_format", "", "e4m3fn with F32 scales for 128 channels",
            is_stored_as<kScaledBy128>},
    Feature{kScaledBy64, "scaled_by_64,any_format", "", "e4m3fn with E8M0 scales for 64 channels",
            is_stored_as<kScaledBy64>},
    Feature{kAnyFormat, "any_format", "", "K and V of these formats", is_stored_as<kAnyFormat>},
    Feature{kBlockedLayout, "general", "", "the blocked layout",
            [](const AttentionCall &call) { return call.blocked != 0; }},
    Feature{kUnaligned, "unaligned,general", "", "rows that are not aligned to 16 bytes",
            [](const AttentionCall &call) {
                return call.blocked == 0 &&
                       !(is_aligned(call.q, call.query_type) && is_aligned(call.q_rope, call.query_type) &&
                         is_aligned(call.out, call.result_type) && has_aligned_cache(call));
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
    Feature{kFp8Queries, "fp8_queries,any_queries", "", "FP8 queries",
            [](const AttentionCall &call) { return is_fp8(call.query_type); }},
    // Only a kernel for an FP8 cache can lack it, so no other call asks.
    Feature{kWideQueries, "", "fp8_queries", "queries wider than the cache",
            [](const AttentionCall &call) { return has_fp8_cache(call) && !is_fp8(call.query_type); }},
    Feature{kTokenScales, "", "head_scales", "a scale for each token",
            [](const AttentionCall &call) {
                return (call.k_scale.stride[0] | call.k_scale.stride[2] | call.v_scale.stride[0] |
                        call.v_scale.stride[2]) != 0;
            }},
    Feature{kQueryScale, "query_scale", "", "q_scale",
            [](const AttentionCall &call) { return call.q_scale.data != nullptr; }},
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
