#include "runtime/cpu/visible_blocks.h"

#include <algorithm>

namespace halation::internal {

void VisibleBlocks::lay_out(const RequestPlan &plan, Carver &carver) {
    if (plan_ != &plan) screened_row_ = -1;
    plan_ = &plan;
    const Kernel &kernel = *plan.kernel;
    screens_ = may_screen(kernel, call_);
    shares_screens_ = heads_share_screens(kernel, call_);
    carver.take(first_keys_, plan.state_rows());
    carver.take(last_keys_, plan.state_rows());
    carver.take(tiles_, plan.state_rows() / kernel.rows);
    tile_groups_ = plan.request.kv_len / kScreenGroup + kScreenedGroups;
    if (screens_)
        carver.take(groups_,
                    (shares_screens_ ? plan.band_rows : plan.state_rows()) / kernel.rows * tile_groups_);
    carver.take(blocks_,
                divide_up(call_.has_lists() ? call_.list_keys : plan.request.kv_len, kernel.key_block));
}

BlockRun VisibleBlocks::find(AttentionFrame &frame, const Band &band, int32_t piece) {
    const int32_t block = plan_->kernel->key_block;
    WorkItem item = call_.has_lists() ? token_item(call_, plan_->request, plan_->index, band.first_head,
                                                   call_.group.divide(band.first_row), 0, block)
                                      : whole_tile(call_, plan_->request, plan_->index, 0, band.first_row,
                                                   band.rows, block);
    const WorkItem window = item;
    static_cast<WorkItem &>(frame) = item;
    if (item.blocks == 0) return {};
    const KeyRun seen = bound_tiles(frame, band);
    if (call_.has_lists()) {
        item.first_key = 0;
        item.blocks = divide_up(follow_list(frame), block);
    } else {
        keep_blocks_of(item, seen.first, seen.last, block);
    }
    if (screens_ && band.first_row != screened_row_) screen_tiles(frame, band);
    if (shares_screens_) screened_row_ = band.first_row;
    int32_t *end = blocks_;
    for (int32_t n = 0, key = item.first_key; n < item.blocks; n++, key += block)
        if (!screens_ || any_sees(band, key)) *end++ = key;

    // Which blocks are skipped depends on the heads that share a task, and so on the threads.
    const auto start_of = [&](int32_t number) {
        const double fraction = plan_->start_of(number);
        if (call_.batch_invariant == 0 || plan_->pieces == 1)
            return blocks_ + static_cast<int32_t>(fraction * static_cast<double>(end - blocks_));
        return std::lower_bound(blocks_, end,
                                window.first_key + static_cast<int32_t>(fraction * window.blocks) * block);
    };
    return {start_of(piece), static_cast<int32_t>(start_of(piece + 1) - start_of(piece))};
}

// Returns the keys from the first to the last that any row sees.
VisibleBlocks::KeyRun VisibleBlocks::bound_tiles(AttentionFrame &frame, const Band &band) {
    const int32_t tile = plan_->kernel->rows;
    KeyRun seen{kMaxLength, -1};
    for (int32_t head = 0; head < band.heads; head++)
        for (int32_t row = 0; row < band.rows; row += tile) {
            int32_t *first = first_keys_ + tile_at(head, row) * tile,
                    *last = last_keys_ + tile_at(head, row) * tile;
            frame.kv_head = band.first_head + head;
            frame.first_row = band.first_row + row;
            frame.height = tile;
            frame.first_keys = {first};
            frame.last_keys = {last};
            code_of(*plan_->kernel).bound_keys(frame);
            TileKeys keys{{kMaxLength, -1}, {0, kMaxLength}};
            for (int32_t n = 0; n < std::min(tile, band.rows - row); n++) {
                keys.of_all = {std::max(keys.of_all.first, first[n]), std::min(keys.of_all.last, last[n])};
                const KeyRun own{std::max(first[n], 0), last[n]};
                if (own.first > own.last) continue;
                keys.of_any = {std::min(keys.of_any.first, own.first), std::max(keys.of_any.last, own.last)};
            }
            tiles_[tile_at(head, row)] = keys;
            seen = {std::min(seen.first, keys.of_any.first), std::max(seen.last, keys.of_any.last)};
        }
    return seen;
}

// Returns how many of the list's places there are to visit.
int32_t VisibleBlocks::follow_list(AttentionFrame &frame) const {
    const KeyList list(call_, frame);
    int32_t size = list.size();
    while (size > 0 && (frame.spare_key = list.first_key_of(*list.address_of(size - 1))) < 0) size--;
    return frame.list_end = size * call_.entry_keys;
}

void VisibleBlocks::screen_tiles(AttentionFrame &frame, const Band &band) {
    const int32_t tile = plan_->kernel->rows, span = kScreenedGroups * kScreenGroup;
    const bool is_dense = call_.mask_type != HALATION_DTYPE_NONE && call_.mask.stride[0] == 1;
    const int32_t dense_end = is_dense ? call_.mask.extent[0] / kScreenGroup * kScreenGroup : 0;
    frame.key_groups = {groups_, {1, tile_groups_}, {}};
    for (int32_t head = 0; head < (shares_screens_ ? 1 : band.heads); head++)
        for (int32_t row = 0; row < band.rows; row += tile) {
            const KeyRun seen = tiles_[tile_at(head, row)].of_any;
            frame.kv_head = band.first_head + head;
            frame.first_row = band.first_row + row;
            frame.height = std::min(tile, band.rows - row);
            frame.list = static_cast<int32_t>(tile_at(head, row));
            for (int32_t key = seen.first / kScreenGroup * kScreenGroup; key <= seen.last; key += span) {
                frame.first_key = key;
                frame.first_group = key / kScreenGroup;
                const bool is_whole = std::min(key + span, frame.key_end) <= dense_end;
                const MaskForm form = is_whole ? dense_form_of(call_.mask_type) : MaskForm::any;
                code_of(*plan_->kernel).screen.at(static_cast<size_t>(form))(frame);
            }
        }
}

// kSomeShown and kSomeChanged, of the keys of a block that lie within a tile's bounds.
int32_t VisibleBlocks::state_of(int32_t head, int32_t row, int32_t first_key) const {
    const KeyRun &bounds = tiles_[tile_at(head, row)].of_any;
    const int32_t first = std::max(first_key, bounds.first),
                  last = std::min(first_key + plan_->kernel->key_block - 1, bounds.last);
    if (first > last) return 0;
    if (!screens_) return kSomeShown;
    const uint8_t *groups = groups_of(head, row);
    int32_t state = 0;
    for (int32_t group = first / kScreenGroup; group <= last / kScreenGroup; group++) state |= groups[group];
    return state;
}

bool VisibleBlocks::any_sees(const Band &band, int32_t first_key) const {
    for (int32_t head = 0; head < band.heads; head++)
        for (int32_t row = 0; row < band.rows; row += plan_->kernel->rows)
            if ((state_of(head, row, first_key) & kSomeShown) != 0) return true;
    return false;
}

bool VisibleBlocks::point_at(AttentionFrame &frame, int32_t head, int32_t row) const {
    const int32_t block = plan_->kernel->key_block;
    const int64_t tile = tile_at(head, row);
    const TileKeys &keys = tiles_[tile];
    frame.first_keys = {first_keys_ + tile * plan_->kernel->rows};
    frame.last_keys = {last_keys_ + tile * plan_->kernel->rows};
    if (call_.has_lists()) {
        const auto *numbers = static_cast<const int32_t *>(frame.key_numbers.data);
        KeyRun listed{kMaxLength, -1};
        for (int32_t n = 0; n < block; n++)
            listed = {std::min(listed.first, numbers[n]), std::max(listed.last, numbers[n])};
        const bool is_whole = keys.of_all.first <= listed.first && listed.last <= keys.of_all.last;
        frame.untouched = static_cast<int32_t>(!may_hide(*plan_->kernel, call_));
        frame.seen_keys = frame.list_end - frame.first_key;
        frame.plain_keys = is_whole && frame.untouched != 0 ? block : 0;
        return listed.first <= keys.of_any.last;
    }
    const int32_t state = state_of(head, row, frame.first_key);
    frame.untouched = static_cast<int32_t>((state & kSomeChanged) == 0);
    frame.seen_keys = keys.of_any.last + 1 - frame.first_key;
    if (screens_ && state == (kSomeShown | kSomeChanged)) {
        int32_t last = std::min(frame.first_key + block - 1, keys.of_any.last) / kScreenGroup;
        while ((groups_of(head, row)[last] & kSomeShown) == 0) last--;
        frame.seen_keys = std::min(frame.seen_keys, (last + 1) * kScreenGroup - frame.first_key);
    }
    frame.plain_keys = frame.untouched != 0 && keys.of_all.first <= frame.first_key
                           ? std::max(keys.of_all.last + 1, frame.first_key) - frame.first_key
                           : 0;
    return (state & kSomeShown) != 0;
}

}  // namespace halation::internal
