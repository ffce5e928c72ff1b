#include "runtime/cpu/worker.h"

#include <algorithm>

#include "runtime/cpu/frame.h"

namespace halation::internal {
namespace {

constexpr int32_t kJoinFanIn = 4;
// A hopeful fold that fails is wasted, so a tile whose peaks keep leaping gives up on it.
constexpr int32_t kMostFailures = 2;

// Each block that is added to a sum may round away 6e-8 of it, all in one direction if an early key
// dominates. So a sum starts afresh after as many blocks as the result's type has accuracy for.
int32_t segment_keys(const AttentionCall &call, const Kernel &kernel) {
    return (call.type == HALATION_F32 ? 64 : 2048) * kernel.key_block;
}

// The most states that wait to be joined: all but one child at each level of the tree, and the newest.
int32_t most_waiting(int32_t segments) {
    int32_t count = 1;
    for (int32_t span = 1; span < segments; span *= kJoinFanIn) count += kJoinFanIn - 1;
    return segments > 1 ? std::min(count, segments) : 0;
}

}  // namespace

Worker::Worker(const AttentionCall &call, std::byte *scratch, Partials partials)
    : call_(call),
      scratch_(scratch),
      partials_(partials),
      frame_(frame_of(call)),
      key_channels_(key_channels(call)),
      value_channels_(padded_channels(call.value_dim)),
      feed_(call),
      visible_(call) {}

size_t Worker::lay_out(const RequestPlan &plan) {
    const int64_t rows = plan.state_rows();
    Carver carver(scratch_);
    feed_.lay_out(*plan.kernel, carver);
    carver.take(queries_, rows * key_channels_ * code_of(*plan.kernel).query_bytes);
    carver.take(states_.mix, rows * value_channels_);
    carver.take(states_.peak, rows + kFinishRows);
    carver.take(states_.total, rows + kFinishRows);
    carver.take(failures_, rows / plan.kernel->rows);
    carver.take(as_rows_, int64_t{plan.kernel->rows} * std::max(key_channels_, value_channels_));
    const int32_t waiting = most_waiting(divide_up(call_.has_lists() ? call_.list_keys : plan.request.kv_len,
                                                   segment_keys(call_, *plan.kernel)));
    carver.take(waiting_.states, waiting * rows * state_floats(call_));
    carver.take(waiting_.segments, waiting);
    visible_.lay_out(plan, carver);
    return carver.used();
}

size_t Worker::scratch_bytes(const AttentionCall &call, const Plan &plan) {
    Worker without_memory(call, nullptr, {});
    size_t most = 0;
    for (const RequestPlan &request : plan.requests) most = std::max(most, without_memory.lay_out(request));
    return most;
}

void Worker::run(const Task &task) {
    plan_ = task.plan;
    code_ = &code_of(*plan_->kernel);
    lay_out(*plan_);
    band_ = plan_->band_of(call_, task);

    clear_states();
    if (const BlockRun blocks = visible_.find(frame_, band_, task.piece); blocks.count > 0) {
        for (int32_t head = 0; head < band_.heads; head++) load_queries(head);
        fold_blocks(blocks);
    }
    if (plan_->pieces > 1 && !climb_joins(task)) return;
    // A hidden key can turn a sum of -0 into 0, and a row meets more of them in a longer chunk.
    if (call_.chunk_invariant != 0)
        std::replace(states_.mix, states_.mix + int64_t{plan_->state_rows()} * value_channels_, -0.F, 0.F);
    for (int32_t head = 0; head < band_.heads; head++) finish(head);
}

void Worker::clear_states() {
    const int64_t rows = plan_->state_rows();
    std::fill_n(states_.mix, rows * value_channels_, 0.F);
    std::fill_n(states_.peak, rows + kFinishRows, kEmptyPeak);
    std::fill_n(states_.total, rows + kFinishRows, 0.F);
}

void Worker::save_states(float *slot) const {
    const int64_t rows = plan_->state_rows();
    float *peaks = std::copy_n(states_.mix, rows * value_channels_, slot);
    std::copy_n(states_.total, rows, std::copy_n(states_.peak, rows, peaks));
}

void Worker::fold_blocks(BlockRun blocks) {
    const int32_t keys = segment_keys(call_, *plan_->kernel);
    waiting_.count = 0;
    std::fill_n(failures_, plan_->state_rows() / plan_->kernel->rows, 0);
    feed_.start(frame_, blocks, band_.first_head, band_.heads);
    for (int32_t done = 1; feed_.enter_next_block(); done++) {
        for (int32_t head = 0; head < band_.heads; head++) fold_tiles(head, feed_.stage(head));
        const int32_t segment = frame_.first_key / keys,
                      next = done < blocks.count ? blocks.starts[done] / keys : -1;
        if (next == segment) continue;
        if (code_->arrange_state != nullptr) arrange_states();
        end_segment(segment, next);
    }
}

// Segments are joined in a tree that counts from the request's first key, so that a row's sums have one order
// whichever block its task starts at. After the last, whose `next` is -1, the states hold the root.
void Worker::end_segment(int32_t segment, int32_t next) {
    const bool is_last = next < 0;
    const int64_t slot_floats = int64_t{plan_->state_rows()} * state_floats(call_);
    int32_t &count = waiting_.count;
    for (int32_t span = kJoinFanIn; count > 0 && (is_last || next / span != segment / span);
         span *= kJoinFanIn) {
        int32_t first = count;
        while (first > 0 && waiting_.segments[first - 1] / span == segment / span) first--;
        if (first == count) continue;
        save_states(waiting_.states + count * slot_floats);
        join(waiting_.states + first * slot_floats, 1, count - first + 1);
        count = first;
    }
    if (is_last) return;
    save_states(waiting_.states + count * slot_floats);
    waiting_.segments[count++] = segment;
    clear_states();
}

void Worker::load_queries(int32_t head) {
    frame_.kv_head = band_.first_head + head;
    for (int32_t row = 0; row < band_.rows; row += plan_->kernel->rows) {
        frame_.first_row = band_.first_row + row;
        const int64_t at = int64_t{head} * plan_->band_rows + row;
        stage_queries(frame_, call_, *plan_->kernel, queries_ + at * key_channels_ * code_->query_bytes,
                      as_rows_);
    }
}

void Worker::fold_tiles(int32_t head, Lines next) {
    const int32_t tile = plan_->kernel->rows;
    const int32_t lines_per_tile =
        band_.rows > tile ? divide_up(next.count, divide_up(band_.rows, tile)) : next.count;
    frame_.first_line = next.first;
    for (int32_t row = 0, listed = 0; row < band_.rows; row += tile) {
        if (!visible_.point_at(frame_, head, row)) continue;
        const int64_t at = int64_t{head} * plan_->band_rows + row;
        frame_.first_row = band_.first_row + row;
        frame_.tile_queries = {queries_ + at * key_channels_ * code_->query_bytes};
        frame_.state_mix = {states_.mix + at * value_channels_};
        frame_.state_peak = {states_.peak + at};
        frame_.state_total = {states_.total + at};
        frame_.next_lines = next.distances + listed;
        frame_.next_line_count = std::min(lines_per_tile, next.count - listed);
        listed += frame_.next_line_count;
        if (!fold_hopefully(failures_[at / tile])) code_->fold(frame_);
    }
}

// Not before the tile's rows have peaks, nor with ALiBi, under which they rise steadily. And a row's bits
// would depend on whether the others of its tile let it succeed.
bool Worker::fold_hopefully(int32_t &failures) {
    if (code_->hopeful_fold == nullptr || call_.has_alibi != 0 || call_.chunk_invariant != 0) return false;
    const auto *peaks = static_cast<const float *>(frame_.state_peak.data);
    if (failures == kMostFailures || std::count(peaks, peaks + plan_->kernel->rows, kEmptyPeak) > 0)
        return false;
    frame_.folded = {&folded_};
    code_->hopeful_fold(frame_);
    failures += 1 - folded_;
    return folded_ != 0;
}

void Worker::arrange_states() {
    const int32_t tile = plan_->kernel->rows;
    frame_.width = tile;
    frame_.height = value_channels_;
    frame_.to = {as_rows_};
    for (int64_t row = 0; row < int64_t{band_.heads} * plan_->band_rows; row += tile) {
        float *mix = states_.mix + row * value_channels_;
        frame_.from = {mix};
        code_->arrange_state(frame_);
        std::copy_n(as_rows_, tile * value_channels_, mix);
    }
}

// Pieces are joined in a tree of fixed shape, each node by the last of its children to arrive. So the sums
// have one order, and little of the joining waits for the last piece. True if this thread joined the root.
bool Worker::climb_joins(const Task &task) {
    const int64_t slot_floats = int64_t{plan_->state_rows()} * state_floats(call_);
    const int64_t first_slot = (int64_t{task.band} * plan_->runs + task.run) * plan_->pieces;
    float *slots = partials_.floats + plan_->first_partial + first_slot * slot_floats;
    std::atomic<int32_t> *counters = partials_.counters + plan_->first_counter + first_slot;
    // A node's state lies in the slot of its first piece, and its counter in that of its second child's.
    for (int32_t own = task.piece, step = 1; step < plan_->pieces; step *= kJoinFanIn) {
        const int32_t first = own - own % (step * kJoinFanIn);
        const int32_t children = std::min(kJoinFanIn, divide_up(plan_->pieces - first, step));
        if (children == 1) continue;
        save_states(slots + own * slot_floats);
        if (++counters[first + step] < children) return false;
        join(slots + first * slot_floats, step, children);
        own = first;
    }
    return true;
}

void Worker::join(float *slots, int32_t step, int32_t count) {
    const int64_t rows = plan_->state_rows(), slot_floats = rows * state_floats(call_);
    frame_.partial_mix = {slots, {1, value_channels_, slot_floats}, {}};
    frame_.partial_peak = {slots + rows * value_channels_, {1, slot_floats}, {}};
    frame_.partial_total = {slots + rows * (value_channels_ + 1), {1, slot_floats}, {}};
    frame_.pieces = count;
    frame_.first_slot = frame_.partial = frame_.channel_block = 0;
    frame_.slot_step = step;
    frame_.first_row = band_.first_row;
    for (int32_t row = 0; row < band_.heads * plan_->band_rows; row++) {
        frame_.state_row = row;
        frame_.state_peak = {states_.peak + row};
        frame_.state_total = {states_.total + row};
        frame_.state_mix = {states_.mix + int64_t{row} * value_channels_};
        code_->join(frame_);
    }
}

void Worker::finish(int32_t head) {
    frame_.kv_head = band_.first_head + head;
    for (int32_t row = 0; row < band_.rows; row += kFinishRows) {
        const int64_t at = int64_t{head} * plan_->band_rows + row;
        frame_.first_row = band_.first_row + row;
        frame_.height = std::min(kFinishRows, band_.rows - row);
        frame_.state_mix = {states_.mix + at * value_channels_};
        frame_.state_peak = {states_.peak + at};
        frame_.state_total = {states_.total + at};
        code_->finish[call_.result_type](frame_);
    }
}

}  // namespace halation::internal
