#include "runtime/cpu/block_feed.h"

#include <algorithm>
#include <cstring>

namespace halation::internal {

BlockFeed::BlockFeed(const AttentionCall &call)
    : call_(call),
      mla_(call.rope_dim > 0),
      key_channels_(key_channels(call)),
      value_channels_(padded_channels(call.value_dim)),
      k_{CacheSide::keys_of(call)},
      v_{CacheSide::values_of(call)},
      ahead_(call) {}

void BlockFeed::lay_out(const Kernel &kernel, Carver &carver) {
    code_ = &code_of(kernel);
    packs_ = !reads_in_place(kernel);
    // Other parts read rows of whole chunks.
    gathers_ = call_.blocked != 0 || call_.key_dim % kChannelChunk != 0 ||
               call_.value_dim % kChannelChunk != 0 || (mla_ && code_->reading == Reading::in_place);
    in_two_parts_ = mla_ && !packs_ && !gathers_;
    ahead_.lay_out(kernel, carver);
    const int64_t keys = keys_ = kernel.key_block;
    for (Located *block : {&here_, &next_}) {
        carver.take(block->numbers, keys);
        carver.take(block->pages, keys);
        carver.take(block->slots, keys);
        carver.take(block->key_offsets, in_two_parts_ ? 2 * keys : keys);
        carver.take(block->value_offsets, keys);
    }
    const int32_t key_bytes = k_.format.bytes_of(key_channels_),
                  value_bytes = v_.format.bytes_of(value_channels_);
    for (Side *side : {&k_, &v_})
        if (takes_block_scales(side->format.storage)) carver.take(side->factors, keys * kFactorStride);
    if (packs_) {
        carver.take(packed_keys_, keys * key_channels_ * code_->packed_bytes);
        carver.take(packed_values_, keys * value_channels_ * code_->packed_bytes);
    }
    if (gathers_) {
        carver.take(gathered_.keys.first, keys * key_bytes);
        carver.take(gathered_.values.first, keys * value_bytes);
        carver.take(gathered_.keys.offsets, keys);
        carver.take(gathered_.values.offsets, keys);
    }
}

void BlockFeed::start(AttentionFrame &frame, BlockRun blocks, int32_t first_head, int32_t heads) {
    frame_ = &frame;
    left_ = blocks;
    first_head_ = first_head;
    heads_ = heads;
    locate(*blocks.starts, next_);
    ahead_.start(first_head, heads);
    frame.first_part_chunks = (in_two_parts_ ? call_.key_dim : kMaxLength) / kChannelChunk;
    frame.key_factors = {k_.factors};
    frame.value_factors = {v_.factors};
    for (const Side *side : {&k_, &v_})
        if (takes_block_scales(side->format.storage) && !side->format.has_block_scales())
            std::fill_n(side->factors, keys_ * kFactorStride, 1.F);
    if (!gathers_) return;
    const auto prepare = [&](const Rows &rows, const Side &side, int32_t width, int32_t channels) {
        for (int32_t key = 0; key < keys_; key++) rows.offsets[key] = int64_t{key} * side.words(width);
        if (channels < width) std::fill_n(rows.first, keys_ * side.format.bytes_of(width), std::byte{});
    };
    prepare(gathered_.keys, k_, key_channels_, call_.key_dim + call_.rope_dim);
    prepare(gathered_.values, v_, value_channels_, call_.value_dim);
}

bool BlockFeed::enter_next_block() {
    if (left_.count == 0) return false;
    std::swap(here_, next_);
    const int32_t first_key = *left_.starts++;
    if (--left_.count > 0) locate(*left_.starts, next_);
    frame_->first_key = first_key;
    frame_->key_numbers = {here_.numbers};
    frame_->key_pages = {here_.pages};
    frame_->key_slots = {here_.slots};
    in_runs_ = call_.blocked != 0 && values_lie_in_runs();
    return true;
}

Lines BlockFeed::stage(int32_t head) {
    frame_->kv_head = first_head_ + head;
    Block block = in_cache(here_, head);
    if (gathers_) block = call_.blocked != 0 ? gather_blocked(block) : gather_rows(block);
    if (k_.format.has_block_scales()) scale_blocks(k_, call_.k_block_scale, frame_->k_scale);
    if (v_.format.has_block_scales()) scale_blocks(v_, call_.v_block_scale, frame_->v_scale);
    if (packs_)
        pack(block);
    else
        point_at({block.keys, mla_ ? block.keys : block.values});
    return ahead_.next_lines(here_, left_.count > 0 ? &next_ : nullptr);
}

void BlockFeed::locate(int32_t first_key, const Located &to) {
    frame_->first_key = first_key;
    frame_->height = keys_;
    frame_->key_numbers = {to.numbers};
    frame_->key_pages = {to.pages};
    frame_->key_slots = {to.slots};
    frame_->key_offsets = {to.key_offsets};
    frame_->value_offsets = {to.value_offsets};
    frame_->kv_head = first_head_;
    (call_.has_lists() ? code_->locate_listed : code_->locate)(*frame_);
    if (call_.has_lists()) {
        // Listed keys each lie in a page of memory of their own. Touched together, their translations
        // overlap.
        const Block block = in_cache(to, 0);
        for (int32_t key = 0; key < keys_; key++) {
            __builtin_prefetch(k_.row(block.keys, key));
            __builtin_prefetch(v_.row(block.values, key));
        }
    }
    if (!in_two_parts_) return;
    // The rope's offsets are counted so that it seems to continue the latent's row.
    const auto address = [](const View<5> &cache) { return reinterpret_cast<intptr_t>(cache.data); };
    const int64_t apart = (address(call_.v) - address(call_.k)) / k_.word_bytes - call_.key_dim;
    for (int32_t key = 0; key < keys_; key++) to.key_offsets[keys_ + key] = to.value_offsets[key] + apart;
}

// False at the ends of a request, where keys repeat, and with pages that split a run.
bool BlockFeed::values_lie_in_runs() const {
    const int32_t run = kRunBytes / v_.word_bytes;
    if (call_.value_dim % run != 0 || call_.value_dim < kChannelChunk || keys_ % run != 0) return false;
    for (int32_t first = 0; first < keys_; first += run)
        for (int32_t key = 1; key < run; key++)
            if (here_.value_offsets[first + key] != here_.value_offsets[first] + key) return false;
    return true;
}

Block BlockFeed::in_cache(const Located &block, int32_t head) const {
    return {k_.rows(first_head_ + head, block.key_offsets), v_.rows(first_head_ + head, block.value_offsets)};
}

void BlockFeed::point_at(const Block &block) {
    frame_->key_rows = {block.keys.first};
    frame_->key_offsets = {block.keys.offsets};
    frame_->value_rows = {block.values.first};
    frame_->value_offsets = {block.values.offsets};
}

Block BlockFeed::gather_blocked(const Block &cached) {
    point_at(cached);
    const auto copy = [&](CpuAttentionCode::Part part, int32_t channels, const Rows &to) {
        frame_->height = keys_;
        frame_->channels = channels;
        frame_->width = padded_channels(channels);
        frame_->to = {to.first};
        part(*frame_);
    };
    copy(call_.key_dim % kChannelChunk == 0 ? code_->gather_key_chunks : code_->gather_keys, call_.key_dim,
         gathered_.keys);
    if (call_.value_dim == 0) return gathered_;
    copy(in_runs_ ? code_->gather_value_runs : code_->gather_values, call_.value_dim, gathered_.values);
    return gathered_;
}

Block BlockFeed::gather_rows(const Block &cached) const {
    const auto copy = [&](const Rows &from, const Side &side, const Rows &to, int32_t at) {
        const int64_t word = side.word_bytes, bytes = side.row_bytes();
        for (int32_t key = 0; key < keys_; key++)
            std::memcpy(side.row(to, key) + at * word, side.row(from, key), bytes);
        return to;
    };
    if (mla_) {
        copy(cached.keys, k_, gathered_.keys, 0);
        copy(cached.values, v_, gathered_.keys, call_.key_dim);
        return {gathered_.keys, gathered_.keys};
    }
    const auto padded = [&](const Rows &from, const Side &side, const Rows &to) {
        return side.channels % kChannelChunk == 0 ? from : copy(from, side, to, 0);
    };
    return {padded(cached.keys, k_, gathered_.keys), padded(cached.values, v_, gathered_.values)};
}

void BlockFeed::scale_blocks(const Side &side, const View<4> &block_scale, const View<3> &scale) {
    frame_->from_format = side.format;
    frame_->from_block_scale = block_scale;
    frame_->from_scale = scale;
    frame_->height = keys_;
    frame_->to = {side.factors};
    code_->scale_blocks[side.format.scale_type](*frame_);
}

void BlockFeed::pack(const Block &block) {
    const auto copy = [&](const CpuAttentionCode::ByStorage &parts, const Rows &from, const Side &side,
                          std::byte *to) {
        frame_->from_format = side.format;
        frame_->from_factors = {side.factors};
        frame_->from_rows = {from.first};
        frame_->from_offsets = {from.offsets};
        frame_->width = padded_channels(side.channels);
        frame_->to = {to};
        parts[static_cast<size_t>(side.format.storage)](*frame_);
        return to + int64_t{frame_->width} * keys_ * code_->packed_bytes;
    };
    frame_->height = call_.has_lists() ? keys_ : std::min(frame_->key_end - frame_->first_key, keys_);
    frame_->block_keys = {packed_keys_};
    frame_->block_values = {packed_values_};
    std::byte *rest = copy(code_->pack_keys, block.keys, k_, packed_keys_);
    if (mla_) copy(code_->pack_keys, block.values, v_, rest);
    if (call_.value_dim == 0) return;
    if (!mla_) {
        copy(code_->pack_values, block.values, v_, packed_values_);
    } else if (code_->pack_values == code_->pack_keys) {
        frame_->block_values = frame_->block_keys;
    } else {
        rest = copy(code_->pack_values, block.keys, k_, packed_values_);
        if (call_.value_dim > call_.key_dim) copy(code_->pack_values, block.values, v_, rest);
    }
}

}  // namespace halation::internal
