// Finds the blocks of keys that a task's rows see, and what each of its tiles sees of each block.
#pragma once
#include "runtime/cpu/block_feed.h"

namespace halation::internal {

class VisibleBlocks {
public:
    explicit VisibleBlocks(const AttentionCall &call) : call_(call) {}
    void lay_out(const RequestPlan &plan, Carver &carver);

    // Makes the frame's item that of the band, and returns the blocks of one of its pieces.
    BlockRun find(AttentionFrame &frame, const Band &band, int32_t piece);
    // Tells the frame what a tile sees of the block that it is at. False if that is nothing.
    bool point_at(AttentionFrame &frame, int32_t head, int32_t row) const;

private:
    struct KeyRun {
        int32_t first, last;
    };
    struct TileKeys {
        KeyRun of_any, of_all;  // of its rows
    };

    int64_t tile_at(int32_t head, int32_t row) const {
        return (int64_t{head} * plan_->band_rows + row) / plan_->kernel->rows;
    }
    const uint8_t *groups_of(int32_t head, int32_t row) const {
        return groups_ + tile_at(shares_screens_ ? 0 : head, row) * tile_groups_;
    }
    KeyRun bound_tiles(AttentionFrame &frame, const Band &band);
    int32_t follow_list(AttentionFrame &frame) const;
    void screen_tiles(AttentionFrame &frame, const Band &band);
    int32_t state_of(int32_t head, int32_t row, int32_t first_key) const;
    bool any_sees(const Band &band, int32_t first_key) const;

    const AttentionCall &call_;
    const RequestPlan *plan_ = nullptr;
    bool screens_ = false, shares_screens_ = false;
    int32_t *first_keys_ = nullptr, *last_keys_ = nullptr;  // of each row of each head
    TileKeys *tiles_ = nullptr;
    uint8_t *groups_ = nullptr;  // each tile's screen, of all the request's keys
    int64_t tile_groups_ = 0;
    int32_t screened_row_ = -1;  // the first of the band that they are for, if other heads can use them too
    int32_t *blocks_ = nullptr;
};

}  // namespace halation::internal
