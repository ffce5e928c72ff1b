// The operations that only move data, for every GPU. One warp computes a work item.
#include "generators/backend/error.h"
#include "runtime/abi/head_dims.h"
#include "schedules/gpu/attention_stages.h"

namespace halation::gpu {
namespace {
using namespace algorithm;

int warp_size(const ScheduleContext &context) { return tile::Architecture::named(context.target).warp_size; }

void choose_merge(ScheduleContext &context, int rows, int channels, int states) {
    if (rows < 1 || rows > 32) throw tile::ScheduleError("a merge takes 1 to 32 rows at a time");
    context.tiling = {rows, states, Halide::Float(32), tile::exp2};
    context.channels = channels;
}

// A lane has one row, and loads four channels at a time. Lanes that are left over take states.
template <class Merge>
void apply_merge(Merge &merge, ScheduleContext &context) {
    OnlineSoftmax &softmax = merge.softmax;
    place_softmax(softmax, merge.normalized, context);
    merge.logit.compute_at(softmax.mix, softmax.rb);
    merge.value.compute_at(softmax.mix, softmax.rb);
    const int channel_lanes = std::clamp(context.channels / 4, 1, warp_size(context) / context.tiling.rows);
    const int row_lanes = context.tiling.rows;
    context.tiles.spread(merge.value, d, {channel_lanes, 4});
    context.tiles.spread(merge.value, i, {row_lanes, 1, channel_lanes});
    context.tiles.spread(merge.value, j,
                         {warp_size(context) / channel_lanes / row_lanes, 1, channel_lanes * row_lanes});
}

const Registered<MergeSplitsSchedule> merge_splits("gpu_merge",
                                                   {[](ScheduleContext &context) {
                                                        Parameters &given = context.parameters;
                                                        choose_merge(context, given.integer("rows", 1),
                                                                     given.integer("channels", 32),
                                                                     given.integer("pieces", 32));
                                                    },
                                                    [](MergeSplits &merge, ScheduleContext &context) {
                                                        apply_merge(merge, context);
                                                        merge.mass.compute_at(merge.softmax.mix,
                                                                              merge.softmax.rb);
                                                    }});

const Registered<MergeStatesSchedule> merge_states("gpu_merge", {[](ScheduleContext &context) {
                                                                     choose_merge(context, 1, 128, 4);
                                                                 },
                                                                 apply_merge<MergeStates>});

const Registered<AppendSchedule> append(
    "gpu_append",
    {[](ScheduleContext &context) { context.spec.key_dim = internal::widest_key_for(context.spec.key_dim); },
     [](AppendKv &append, ScheduleContext &context) {
         for (Func row : {append.key, append.value})
             context.tiles.spread(row.compute_root(), d, {warp_size(context)});
         for (Func number : {append.key_reach, append.value_reach, append.key_scale, append.value_scale})
             if (number.defined()) number.compute_root();
     }});

void choose_row(ScheduleContext &context) {
    context.spec.key_dim = internal::widest_key_for(context.spec.key_dim);
    context.channels = warp_size(context);
}

// The warp holds the row, and reduces it once for each block.
void apply_scales(FitScales &fit, ScheduleContext &context) {
    context.tiles.spread(fit.size.compute_root(), d, {warp_size(context)});
    for (Func number : {fit.reach, fit.scale}) number.compute_root();
    fit.block_reach.compute_at(fit.block_scales, fit.over.y);
}

const Registered<FitScalesSchedule> fit_scales("gpu_append", {choose_row, apply_scales});
// A lane makes one byte in each step, from channels that it loads itself.
const Registered<WriteCodesSchedule> write_codes("gpu_append",
                                                 {choose_row, [](WriteCodes &, ScheduleContext &) {}});
const Registered<ConvertSchedule> convert("gpu_convert",
                                          {choose_row, [](ConvertRows &rows, ScheduleContext &context) {
                                               context.tiles.spread(rows.row.compute_root(), d,
                                                                    {warp_size(context)});
                                           }});

}  // namespace
}  // namespace halation::gpu
