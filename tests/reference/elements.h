// Finds elements in the API's tensors, by logical coordinates.
#pragma once
#include <cstdint>
#include <initializer_list>

#include "bench/support/tensors.h"
#include "tests/reference/formats.h"

namespace halation::reference {

// Index 0 stands for any index in a dimension of extent 1. Indices that are left out are 0.
inline unsigned char *address(const halation_tensor &tensor, std::initializer_list<int64_t> indices) {
    int64_t offset = 0;
    int dimension = 0;
    for (const int64_t index : indices) {
        if (tensor.shape[dimension] > 1) offset += index * tensor.strides[dimension];
        dimension++;
    }
    return static_cast<unsigned char *>(tensor.data) + offset * support::element_bytes(tensor.dtype);
}

// Where one token of one head is kept in a cache.
struct Slot {
    int64_t page, offset, head;
};

enum class Side { key, value };

// An MLA cache has three dimensions, and no layout.
inline unsigned char *cache_address(const halation_tensor &cache, int32_t layout, Side side, const Slot &slot,
                                    int64_t d) {
    const auto [page, offset, head] = slot;
    if (cache.rank == 3) return address(cache, {page, offset, d});
    if (layout == HALATION_KV_NHD) return address(cache, {page, offset, head, d});
    if (layout == HALATION_KV_HND) return address(cache, {page, head, offset, d});
    if (cache.rank == 4) return address(cache, {page, head, d, offset});
    const int64_t run = cache.shape[4];
    return side == Side::key ? address(cache, {page, head, d / run, offset, d % run})
                             : address(cache, {page, head, offset / run, d, offset % run});
}

// `keys` is k_cache or ckv_cache.
inline int64_t page_size(const halation_tensor &keys, int32_t layout) {
    if (keys.rank == 3 || layout == HALATION_KV_NHD) return keys.shape[1];
    return keys.shape[layout == HALATION_KV_HND ? 2 : 3];
}

// K or V, with what describes it.
struct StoredSide {
    const halation_tensor &rows, &block_scale;
    int32_t format;

    // `find` gives the address of the row in either tensor.
    template <class Find>
    StoredRow row(const Find &find) const {
        if (!support::is_present(block_scale)) return {find(rows), rows.dtype, format};
        return {find(rows),        rows.dtype,        format,
                find(block_scale), block_scale.dtype, block_scale.shape[block_scale.rank - 1]};
    }
    int64_t channels() const { return support::row_channels(format, rows.shape[rows.rank - 1]); }
};

// `Args` is for attention or an append. MLA's latent is described as K is, and its rope as V is.
template <class Args>
StoredSide side_of(const Args &args, Side side) {
    using support::is_present;
    if (side == Side::key)
        return {is_present(args.ckv_cache) ? args.ckv_cache
                : is_present(args.k_cache) ? args.k_cache
                                           : args.k,
                args.k_block_scale, args.k_format};
    return {is_present(args.ckv_cache) ? args.kpe_cache
            : is_present(args.k_cache) ? args.v_cache
                                       : args.v,
            args.v_block_scale, args.v_format};
}

inline unsigned char *scale_address(const halation_tensor &scales, int32_t layout, const Slot &slot) {
    if (scales.rank == 0) return address(scales, {});
    if (scales.rank == 1) return address(scales, {slot.head});
    if (scales.rank == 2) return address(scales, {0, slot.head});
    return layout == HALATION_KV_NHD ? address(scales, {slot.page, slot.offset, slot.head})
                                     : address(scales, {slot.page, slot.head, slot.offset});
}

}  // namespace halation::reference
