#include "runtime/cpu/worker.h"

#include <algorithm>
#include <cstring>

namespace halation::internal {
namespace {

constexpr int32_t kLineBytes = 64, kJoinFanIn = 4;

int32_t cache_bytes(const AttentionCall &call) {
    if (call.cache_type == HALATION_F32) return 4;
    return call.cache_type == HALATION_BF16 || call.cache_type == HALATION_F16 ? 2 : 1;
}

// Other parts read rows of whole chunks, and only a kernel that packs can put MLA's two caches together.
bool must_gather(const AttentionCall &call, const Kernel &kernel) {
    return call.blocked != 0 || call.key_dim % kChannelChunk != 0 || call.value_dim % kChannelChunk != 0 ||
           (call.rope_dim > 0 && reads_in_place(kernel));
}

// Hands out aligned pieces of memory; with none, only adds up their sizes.
class Carver {
public:
    explicit Carver(std::byte *memory) : memory_(memory) {}

    template <class Element>
    void take(Element *&piece, int64_t count) {
        piece = memory_ == nullptr ? nullptr : reinterpret_cast<Element *>(memory_ + used_);
        used_ += (count * sizeof(Element) + 63) / 64 * 64;
    }
    size_t used() const { return used_; }

private:
    std::byte *memory_;
    size_t used_ = 0;
};

}  // namespace

Worker::Worker(const AttentionCall &call, std::byte *scratch, Partials partials)
    : call_(call),
      scratch_(scratch),
      partials_(partials),
      frame_{},
      key_channels_(padded_channels(call.key_dim) + padded_channels(call.rope_dim)),
      value_channels_(padded_channels(call.value_dim)),
      cache_bytes_(cache_bytes(call)) {
    static_cast<AttentionCall &>(frame_) = call;
    default_scales(frame_);
    frame_.key_chunks = key_channels_ / kChannelChunk;
    frame_.value_chunks = value_channels_ / kChannelChunk;
}

size_t Worker::lay_out(const AttentionCall &call, const RequestPlan &plan, std::byte *scratch, Buffers &to) {
    const CpuAttentionCode &code = code_of(*plan.kernel);
    const int64_t keys = plan.kernel->key_block, rows = plan.state_rows();
    const int64_t key_channels = padded_channels(call.key_dim) + padded_channels(call.rope_dim);
    const int64_t value_channels = padded_channels(call.value_dim);
    Carver carver(scratch);
    for (Located &block : to.located) {
        carver.take(block.pages, keys);
        carver.take(block.slots, keys);
        carver.take(block.key_offsets, keys);
        carver.take(block.value_offsets, keys);
        carver.take(block.value_chunk_offsets, keys * value_channels / kChannelChunk);
    }
    carver.take(to.queries, rows * key_channels * code.query_bytes);
    carver.take(to.states.mix, rows * value_channels);
    carver.take(to.states.peak, rows + kFinishRows);
    carver.take(to.states.total, rows + kFinishRows);
    if (!reads_in_place(*plan.kernel)) {
        carver.take(to.packed_keys, keys * key_channels * code.packed_bytes);
        carver.take(to.packed_values, keys * value_channels * code.packed_bytes);
        carver.take(
            to.next_lines,
            keys * ((key_channels + value_channels) * cache_bytes(call) / kLineBytes + 4) + kMostPrefetches);
        carver.take(to.untransposed, plan.kernel->rows * std::max(key_channels, value_channels));
    }
    if (must_gather(call, *plan.kernel)) {
        carver.take(to.gathered_keys.first, keys * key_channels * cache_bytes(call));
        carver.take(to.gathered_values.first, keys * value_channels * cache_bytes(call));
        carver.take(to.gathered_keys.offsets, keys);
        carver.take(to.gathered_values.offsets, keys);
    }
    return carver.used();
}

size_t Worker::scratch_bytes(const AttentionCall &call, const RequestPlan &plan) {
    Buffers unused{};
    return lay_out(call, plan, nullptr, unused);
}

void Worker::run(const Task &task) {
    plan_ = task.plan;
    const Kernel &kernel = *plan_->kernel;
    code_ = &code_of(kernel);
    lay_out(call_, *plan_, scratch_, buffers_);
    first_head_ = task.run * plan_->run_heads;
    heads_ = std::min(plan_->run_heads, call_.kv_heads - first_head_);
    first_row_ = task.band * plan_->band_rows;
    rows_ = std::min(plan_->band_rows, plan_->request.q_len * call_.group - first_row_);
    const WorkItem item =
        whole_tile(call_, plan_->request, plan_->index, 0, first_row_, rows_, kernel.key_block);
    static_cast<WorkItem &>(frame_) = item;

    const States &states = buffers_.states;
    const int64_t state_rows = plan_->state_rows();
    std::fill_n(states.mix, state_rows * value_channels_, 0.F);
    std::fill_n(states.peak, state_rows + kFinishRows, kEmptyPeak);
    std::fill_n(states.total, state_rows + kFinishRows, 0.F);
    const auto boundary = [&](int32_t piece) {
        return static_cast<int32_t>(plan_->start_of(piece) * item.blocks);
    };
    const int32_t first_block = boundary(task.piece), blocks = boundary(task.piece + 1) - first_block;
    if (blocks > 0) {
        for (int32_t head = 0; head < heads_; head++) load_queries(head);
        fold_blocks(item.first_key + first_block * kernel.key_block, blocks);
        if (!reads_in_place(kernel)) untranspose();
    }
    if (plan_->pieces > 1 && !climb_joins(task)) return;
    for (int32_t head = 0; head < heads_; head++) finish(head);
}

void Worker::load_queries(int32_t head) {
    const int32_t tile = plan_->kernel->rows, row_bytes = key_channels_ * code_->query_bytes;
    const bool in_place = reads_in_place(*plan_->kernel);
    frame_.kv_head = first_head_ + head;
    for (int32_t row = 0; row < rows_; row += tile) {
        std::byte *staged = buffers_.queries + (int64_t{head} * plan_->band_rows + row) * row_bytes;
        std::byte *loaded = in_place ? staged : reinterpret_cast<std::byte *>(buffers_.untransposed);
        const auto load = [&](const View<4> &from, int32_t channels, int64_t first_channel) {
            frame_.q = from;
            frame_.key_dim = channels;
            frame_.width = padded_channels(channels);
            frame_.to = {loaded + first_channel * code_->query_bytes};
            code_->load_queries(frame_);
        };
        frame_.first_row = first_row_ + row;
        frame_.height = tile;
        // MLA's second run of channels follows its first.
        if (call_.rope_dim > 0) load(call_.q_rope, call_.rope_dim, padded_channels(call_.key_dim));
        load(call_.q, call_.key_dim, 0);
        if (in_place) continue;
        frame_.from = {loaded};
        frame_.to = {staged};
        frame_.width = row_bytes / 4;
        code_->transpose(frame_);
    }
}

void Worker::locate(int32_t first_key, const Located &to) {
    frame_.first_key = first_key;
    frame_.height = plan_->kernel->key_block;
    frame_.key_pages = {to.pages};
    frame_.key_slots = {to.slots};
    frame_.key_offsets = {to.key_offsets};
    frame_.value_offsets = {to.value_offsets};
    code_->locate(frame_);
    if (!reads_in_place(*plan_->kernel)) return;
    const int32_t last_chunk = (call_.rope_dim > 0 ? call_.rope_dim : value_channels_) - kChannelChunk;
    int64_t *chunk = to.value_chunk_offsets;
    for (int32_t key = 0; key < frame_.height; key++) {
        const int64_t row = to.value_offsets[key];
        for (int32_t channel = 0; channel < value_channels_; channel += kChannelChunk)
            *chunk++ = row + std::min(channel, last_chunk);
    }
}

std::array<Worker::Rows, 2> Worker::rows_of(const Located &block, int32_t head) const {
    const auto first = [&](const View<5> &cache) {
        return static_cast<std::byte *>(cache.data) + (first_head_ + head) * cache.stride[3] * cache_bytes_;
    };
    return {{{first(call_.k), block.key_offsets}, {first(call_.v), block.value_offsets}}};
}

void Worker::point_at(const std::array<Rows, 2> &now, const std::array<Rows, 2> &next) {
    frame_.key_rows = {now[0].first};
    frame_.key_offsets = {now[0].offsets};
    frame_.value_rows = {now[1].first};
    frame_.value_offsets = {now[1].offsets};
    frame_.next_key_rows = {next[0].first};
    frame_.next_key_offsets = {next[0].offsets};
    frame_.next_value_rows = {next[1].first};
    frame_.next_value_offsets = {next[1].offsets};
}

// False at the ends of a request, where keys repeat, and with pages that split a run.
bool Worker::values_lie_in_runs(const Located &block) const {
    const int32_t run = kRunBytes / cache_bytes_, keys = plan_->kernel->key_block;
    if (call_.value_dim % run != 0 || keys % run != 0) return false;
    for (int32_t first = 0; first < keys; first += run)
        for (int32_t key = 1; key < run; key++)
            if (block.value_offsets[first + key] != block.value_offsets[first] + key) return false;
    return true;
}

void Worker::copy_rows(const Rows &from, int32_t channels, const Rows &to, int64_t width) const {
    const int64_t bytes = cache_bytes_;
    for (int64_t key = 0, keys = plan_->kernel->key_block; key < keys; key++) {
        to.offsets[key] = key * width;
        std::memcpy(to.first + key * width * bytes, from.first + from.offsets[key] * bytes, channels * bytes);
    }
}

std::array<Worker::Rows, 2> Worker::gather(const std::array<Rows, 2> &cached, bool in_runs) {
    const int64_t keys = frame_.height = plan_->kernel->key_block;
    const auto copy = [&](CpuAttentionCode::Part part, const Rows &from, int32_t dim, const Rows &to) {
        const int64_t width = frame_.width = padded_channels(dim);
        if (call_.blocked == 0) {
            if (width == dim) return from;
            copy_rows(from, dim, to, width);
            return to;
        }
        for (int64_t key = 0; key < keys; key++) to.offsets[key] = key * width;
        frame_.to = {to.first};
        frame_.channels = dim;
        part(frame_);
        return to;
    };
    return {copy(code_->gather_keys, cached[0], call_.key_dim, buffers_.gathered_keys),
            copy(in_runs ? code_->gather_value_runs : code_->gather_values, cached[1], call_.value_dim,
                 buffers_.gathered_values)};
}

// MLA keeps the rest of each key in the second cache, and its values are the first part.
std::array<Worker::Rows, 2> Worker::gather_latent(const std::array<Rows, 2> &cached) const {
    const Rows &to = buffers_.gathered_keys;
    copy_rows(cached[0], call_.key_dim, to, key_channels_);
    copy_rows(cached[1], call_.rope_dim, {to.first + int64_t{call_.key_dim} * cache_bytes_, to.offsets},
              key_channels_);
    return {to, to};
}

void Worker::pack(const Rows &keys, const Rows &values) {
    const auto copy = [&](CpuAttentionCode::Part part, const Rows &from, int32_t channels, std::byte *to) {
        frame_.from_rows = {from.first};
        frame_.from_offsets = {from.offsets};
        frame_.width = padded_channels(channels);
        frame_.to = {to};
        part(frame_);
        return to + int64_t{frame_.width} * plan_->kernel->key_block * code_->packed_bytes;
    };
    frame_.block_keys = {buffers_.packed_keys};
    frame_.block_values = {buffers_.packed_values};
    std::byte *rest = copy(code_->pack_keys, keys, call_.key_dim, buffers_.packed_keys);
    // MLA keeps the rest of each key in `values`, and its values are the first part.
    const bool mla = call_.rope_dim > 0;
    if (mla) copy(code_->pack_keys, values, call_.rope_dim, rest);
    if (mla && code_->pack_values == code_->pack_keys)
        frame_.block_values = frame_.block_keys;
    else
        copy(code_->pack_values, mla ? keys : values, call_.value_dim, buffers_.packed_values);
}

void Worker::fold_blocks(int32_t first_key, int32_t blocks) {
    const int32_t keys = plan_->kernel->key_block;
    const bool gathers = must_gather(call_, *plan_->kernel);
    if (gathers) {  // for the padding
        std::fill_n(buffers_.gathered_keys.first, keys * key_channels_ * cache_bytes_, std::byte{});
        std::fill_n(buffers_.gathered_values.first, keys * value_channels_ * cache_bytes_, std::byte{});
    }
    locate(first_key, buffers_.located[0]);
    for (int32_t block = 0; block < blocks; block++, first_key += keys) {
        const bool last = block + 1 == blocks;
        const Located &here = buffers_.located[block % 2],
                      &next = last ? here : buffers_.located[1 - block % 2];
        if (!last) locate(first_key + keys, next);
        frame_.first_key = first_key;
        frame_.key_pages = {here.pages};
        frame_.key_slots = {here.slots};
        const bool blocked = call_.blocked != 0, in_runs = blocked && values_lie_in_runs(here);
        for (int32_t head = 0; head < heads_; head++) {
            frame_.kv_head = first_head_ + head;
            const Located &ahead = head + 1 < heads_ ? here : next;
            std::array<Rows, 2> rows = rows_of(here, head), next_rows = rows_of(ahead, (head + 1) % heads_);
            if (blocked) point_at(rows, next_rows);
            if (gathers) rows = call_.rope_dim > 0 ? gather_latent(rows) : gather(rows, in_runs);
            point_at(rows, {next_rows[0], {next_rows[1].first, ahead.value_chunk_offsets}});
            const bool packs = !reads_in_place(*plan_->kernel), more = !last || head + 1 < heads_;
            if (packs) pack(rows[0], rows[1]);
            fold_tiles(head, packs && more && !blocked ? list_lines(next_rows[0], next_rows[1]) : 0);
        }
    }
}

int32_t Worker::list_lines(const Rows &keys, const Rows &values) {
    uintptr_t *end = buffers_.next_lines;
    const auto list = [&, bytes = cache_bytes_, count = plan_->kernel->key_block](const Rows &rows,
                                                                                  int32_t channels) {
        for (int32_t key = 0; key < count; key++) {
            const auto first = reinterpret_cast<uintptr_t>(rows.first + rows.offsets[key] * bytes);
            const uintptr_t stop = first + int64_t{channels} * bytes;
            for (uintptr_t line = first / kLineBytes * kLineBytes; line < stop; line += kLineBytes)
                *end++ = line;
        }
    };
    list(keys, call_.key_dim);
    list(values, call_.rope_dim > 0 ? call_.rope_dim : call_.value_dim);
    std::fill_n(end, kMostPrefetches, end[-1]);
    return static_cast<int32_t>(end - buffers_.next_lines);
}

void Worker::fold_tiles(int32_t head, int32_t next_lines) {
    const int32_t tile = plan_->kernel->rows, keys = plan_->kernel->key_block;
    const int32_t share = next_lines > 0 ? divide_up(next_lines, divide_up(rows_, tile)) : 0;
    for (int32_t row = 0, listed = 0; row < rows_; row += tile) {
        frame_.first_row = first_row_ + row;
        if (rows_ > tile) {
            const WorkItem seen = whole_tile(call_, plan_->request, 0, 0, frame_.first_row, tile, 1);
            if (seen.key_end <= frame_.first_key || seen.key_begin >= frame_.first_key + keys) continue;
        }
        const int64_t at = int64_t{head} * plan_->band_rows + row;
        frame_.tile_queries = {buffers_.queries + at * key_channels_ * code_->query_bytes};
        frame_.state_mix = {buffers_.states.mix + at * value_channels_};
        frame_.state_peak = {buffers_.states.peak + at};
        frame_.state_total = {buffers_.states.total + at};
        frame_.next_lines = buffers_.next_lines + listed;
        frame_.next_line_count = std::min(share, next_lines - listed);
        listed += frame_.next_line_count;
        code_->fold(frame_);
    }
}

void Worker::untranspose() {
    const int32_t tile = plan_->kernel->rows;
    frame_.width = tile;
    frame_.height = value_channels_;
    frame_.to = {buffers_.untransposed};
    for (int64_t row = 0; row < int64_t{heads_} * plan_->band_rows; row += tile) {
        float *mix = buffers_.states.mix + row * value_channels_;
        frame_.from = {mix};
        code_->transpose(frame_);
        std::copy_n(buffers_.untransposed, tile * value_channels_, mix);
    }
}

// Pieces are joined in a tree of fixed shape, each node by the last of its children to arrive. So the sums
// have one order, and little of the joining waits for the last piece. True if this thread joined the root.
bool Worker::climb_joins(const Task &task) {
    const int64_t rows = plan_->state_rows(), slot_floats = rows * state_floats(call_);
    const int64_t first_slot = (int64_t{task.band} * plan_->runs + task.run) * plan_->pieces;
    float *slots = partials_.floats + plan_->first_partial + first_slot * slot_floats;
    std::atomic<int32_t> *counters = partials_.counters + plan_->first_counter + first_slot;
    const States &states = buffers_.states;
    // A node's state lies in the slot of its first piece, and its counter in that of its second child's.
    for (int32_t own = task.piece, step = 1; step < plan_->pieces; step *= kJoinFanIn) {
        const int32_t first = own - own % (step * kJoinFanIn);
        const int32_t children = std::min(kJoinFanIn, divide_up(plan_->pieces - first, step));
        if (children == 1) continue;
        float *peaks = std::copy_n(states.mix, rows * value_channels_, slots + own * slot_floats);
        std::copy_n(states.total, rows, std::copy_n(states.peak, rows, peaks));
        if (++counters[first + step] < children) return false;
        join(slots + first * slot_floats, step, children);
        own = first;
    }
    return true;
}

void Worker::join(float *slots, int32_t step, int32_t count) {
    const int64_t rows = plan_->state_rows(), slot_floats = rows * state_floats(call_);
    const States &states = buffers_.states;
    frame_.partial_mix = {slots, {1, value_channels_, slot_floats}, {}};
    frame_.partial_peak = {slots + rows * value_channels_, {1, slot_floats}, {}};
    frame_.partial_total = {slots + rows * (value_channels_ + 1), {1, slot_floats}, {}};
    frame_.pieces = count;
    frame_.first_slot = frame_.partial = 0;
    frame_.slot_step = step;
    frame_.first_row = first_row_;
    for (int32_t row = 0; row < heads_ * plan_->band_rows; row++) {
        frame_.state_row = row;
        frame_.state_peak = {states.peak + row};
        frame_.state_total = {states.total + row};
        for (int32_t chunk = 0; chunk < frame_.value_chunks; chunk++) {
            frame_.channel_block = chunk;
            frame_.state_mix = {states.mix + (int64_t{row} * frame_.value_chunks + chunk) * kChannelChunk};
            code_->join(frame_);
        }
    }
}

void Worker::finish(int32_t head) {
    frame_.kv_head = first_head_ + head;
    for (int32_t row = 0; row < rows_; row += kFinishRows) {
        const int64_t at = int64_t{head} * plan_->band_rows + row;
        frame_.first_row = first_row_ + row;
        frame_.height = std::min(kFinishRows, rows_ - row);
        frame_.state_mix = {buffers_.states.mix + at * value_channels_};
        frame_.state_peak = {buffers_.states.peak + at};
        frame_.state_total = {buffers_.states.total + at};
        code_->finish(frame_);
    }
}

}  // namespace halation::internal
