#include "runtime/cpu/selector.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "runtime/cpu/frame.h"

namespace halation::internal {

Selector::Selector(const SelectCall &call, const Kernel &kernel, std::byte *scratch)
    : call_(call),
      kernel_(kernel),
      frame_(frame_of(call)),
      feed_(call),
      tile_bytes_(int64_t{kernel.rows} * key_channels(call) * code_of(kernel).query_bytes) {
    frame_.index_weights = call.index_weights;
    Carver carver(scratch);
    feed_.lay_out(kernel, carver);
    carver.take(queries_, divide_up(call.group, kernel.rows) * tile_bytes_);
    carver.take(as_rows_, tile_bytes_);
    scratch_bytes_ = carver.used();
}

void Selector::score(const WorkItem &item, int32_t first_block, float *scores) {
    const int32_t tiles = divide_up(call_.group, kernel_.rows), block = kernel_.key_block;
    static_cast<WorkItem &>(frame_) = item;
    for (int32_t tile = 0; tile < tiles; tile++) {
        frame_.first_row = item.first_row + tile * kernel_.rows;
        stage_queries(frame_, call_, kernel_, queries_ + tile * tile_bytes_, as_rows_);
    }
    std::array<int32_t, kTaskBlocks> starts{};
    const int32_t blocks = std::min(kTaskBlocks, item.blocks - first_block);
    for (int32_t n = 0; n < blocks; n++) starts.at(n) = item.first_key + (first_block + n) * block;
    feed_.start(frame_, {starts.data(), blocks}, 0, 1);
    while (feed_.enter_next_block()) {
        const Lines next = feed_.stage(0);
        float *of_block = scores + (frame_.first_key - item.first_key);
        std::fill_n(of_block, block, 0.F);
        frame_.scores = {of_block};
        frame_.first_line = next.first;
        frame_.next_lines = next.distances;
        for (int32_t tile = 0; tile < tiles; tile++) {
            frame_.first_row = item.first_row + tile * kernel_.rows;
            frame_.tile_queries = {queries_ + tile * tile_bytes_};
            frame_.next_line_count = tile == 0 ? next.count : 0;
            code_of(kernel_).fold(frame_);
        }
    }
}

// Finds the rank of the last key that is chosen a byte at a time, by counting. Of equal keys the first win.
void Selector::choose(const WorkItem &item, const float *scores, int32_t token) const {
    int32_t *chosen = static_cast<int32_t *>(call_.chosen.data) + token * call_.chosen.stride[1];
    if (const int32_t count = item.key_end - item.key_begin; count <= call_.top_k) {
        std::iota(chosen, chosen + count, item.key_begin);
        std::fill(chosen + count, chosen + call_.top_k, -1);
        return;
    }
    const auto rank_of = [&](int32_t key) {
        uint32_t bits = 0;
        std::memcpy(&bits, scores + (key - item.first_key), sizeof bits);
        return rank_of_score(bits);
    };
    uint32_t least = 0;
    int32_t ties = call_.top_k;  // how many are wanted of the keys whose ranks start as `least` does
    for (int shift = 24; shift >= 0; shift -= 8) {
        std::array<int32_t, 256> counts{};
        for (int32_t key = item.key_begin; key < item.key_end; key++)
            if (const uint32_t digit = (rank_of(key) ^ least) >> shift; digit < counts.size())
                counts[digit]++;
        uint32_t digit = counts.size() - 1;
        while (counts[digit] < ties) ties -= counts[digit--];
        least |= digit << shift;
    }
    for (int32_t key = item.key_begin; key < item.key_end; key++)
        if (const uint32_t rank = rank_of(key); rank > least || (rank == least && ties-- > 0))
            *chosen++ = key;
}

}  // namespace halation::internal
