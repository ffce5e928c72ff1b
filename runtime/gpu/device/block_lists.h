// The launch before an attention kernel's own, in which it screens a mask or a variant's condition and lists
// the blocks that each tile sees. Some warps share a list: each writes the states of its spans of keys, and
// the last to finish turns them into entries. For blocks of 32 keys:
//
//   groups of 16   untouched untouched | hidden hidden | hidden mixed
//   entries        0 + 1               |               | 64
#pragma once
#include "runtime/gpu/device/counter.h"
#include "runtime/gpu/device/skipping.h"

namespace halation::tile {

struct ScreenItem : WorkItem {
    int32_t first_group, list;
};

// The programs of a kernel's screen. The last takes any mask, and any others are for the MaskForms in turn.
template <class... Programs>
struct ScreenPrograms {
    static TILE_DEVICE void run(const AttentionLaunch &call, const ScreenItem &item) {
        const int chosen = minimum(int(call.mask_form), int(sizeof...(Programs)) - 1);
        int index = 0;
        (void)((index++ == chosen && (run_one<Programs>(call, item), true)) || ...);
    }

private:
    template <class Program>
    static TILE_DEVICE void run_one(const AttentionLaunch &call, const ScreenItem &item) {
        typename Program::Rings rings{};
        Program::run(call, item, rings);
    }
};

// The last request whose first list is at most this one.
template <class Shape>
TILE_DEVICE int32_t request_of_list(const AttentionLaunch &call, int32_t list) {
    if (call.request_lists > 0) return divide_natural(list, call.request_lists);
    int32_t first = 0;
    for (int32_t count = call.lengths.batch; count > 1; count -= count / 2) {
        const int32_t middle = first + count / 2;
        if (first_list_of<Shape>(call, middle, internal::read_queries(call.lengths, middle).first_token) <=
            list)
            first = middle;
    }
    return first;
}

template <class Shape>
TILE_DEVICE void write_entries(const AttentionLaunch &call, const WorkItem &item, int32_t list,
                               int32_t *words) {
    constexpr int kGroups = Shape::kKeyBlock / internal::kScreenGroup, kAtOnce = 4;
    const uint8_t *groups =
        static_cast<const uint8_t *>(call.key_groups.data) + int64_t{list} * call.key_groups.stride[1];
    int32_t count = 0;
    TILE_UNROLL_BY(1)
    for (int32_t first = 0; first < item.blocks; first += kAtOnce * kWarpSize) {
        int32_t states[kAtOnce] = {};
        TILE_UNROLL
        for (int n = 0; n < kAtOnce * kGroups; n++) {
            const int32_t block = minimum(first + n / kGroups * kWarpSize + lane_index(), item.blocks - 1);
            states[n / kGroups] |= load_global<uint8_t>(groups + block * kGroups + n % kGroups);
        }
        TILE_UNROLL
        for (int n = 0; n < kAtOnce; n++) {
            const int32_t block = first + n * kWarpSize + lane_index();
            const bool is_seen = block < item.blocks && (states[n] & internal::kSomeShown) != 0;
            const uint64_t seen = lanes_where(is_seen);
            const int32_t entry = item.first_key + block * Shape::kKeyBlock +
                                  ((states[n] & internal::kSomeChanged) == 0 ? 1 : 0);
            if (is_seen) store_global(words + internal::kFirstListEntry + count + lanes_before(seen), entry);
            count += int32_t(count_ones(seen));
        }
    }
    if (lane_index() == 0) store_global(words + internal::kListCount, count);
}

template <class Shape>
TILE_DEVICE void screen_part(const AttentionLaunch &call, int32_t list, int32_t part) {
    const int32_t of_head = divide_natural(list, call.list_heads),
                  index = request_of_list<Shape>(call, of_head);
    const internal::Request request = read_request(call, index);
    const int32_t tile = of_head - first_list_of<Shape>(call, index, request.first_token);
    if (tile < 0 || tile >= tiles_of<Shape>(call, request.q_len)) return;
    ScreenItem item{item_of_tile<Shape>(call, request, index, list - of_head * call.list_heads, tile), 0,
                    list};
    keep_within_bounds<Shape>(call, item);
    item.blocks = minimum(item.blocks, call.most_listed);
    item = in_scalar_registers(item);

    const WorkItem whole = item;
    TILE_UNROLL_BY(1)
    for (item.first_group = part * kWarpSize;
         item.first_group * internal::kScreenGroup < whole.blocks * Shape::kKeyBlock;
         item.first_group += call.list_parts * kWarpSize) {
        item.first_key = whole.first_key + item.first_group * internal::kScreenGroup;
        Shape::Screens::run(call, item);
    }
    int32_t *words = static_cast<int32_t *>(call.block_lists.data) + list * call.list_stride;
    sync_warp();
    if (call.list_parts > 1) {
        fence_device();
        const Counter arrivals(call.scramble, reinterpret_cast<uint64_t *>(words));
        const auto parts = uint32_t(call.list_parts);
        if (arrivals.add_first([&](uint32_t count) { return count < parts; }) + 1 < parts) return;
        arrivals.clear();
        acquire_device();
        sync_warp();
    }
    write_entries<Shape>(call, whole, list, words);
}

// False unless this launch is the screen. All the CTA's `Warps` warps call it.
template <class Shape, int Warps>
TILE_DEVICE bool make_block_lists(const AttentionLaunch &call) {
    if constexpr (Shape::kScreens) {
        if (call.makes_block_lists == 0) return false;
        wait_for_earlier_launches();
        allow_next_launch();
        TILE_UNROLL_BY(1)
        for (int32_t task = warp_index() * cta_count() + cta_index(); task < call.lists * call.list_parts;
             task += Warps * cta_count()) {
            const int32_t list = divide_natural(task, call.list_parts);
            screen_part<Shape>(call, list, task - list * call.list_parts);
        }
    }
    return Shape::kScreens;
}

}  // namespace halation::tile
