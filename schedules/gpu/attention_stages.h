// What the attention schedules of all GPUs have in common: which stages become tiles, and where.
#pragma once
#include "generators/schedule.h"

namespace halation::gpu {

// Sets the tiling for matrix instructions, and how split tiles are merged. Reads these parameters:
//   resident                              CTAs on one processor
//   item_cost, split_cost, least_share    in keys; see WorkCosts
//   merge_pieces                          how many pieces the deep merge takes at a time
//   suited_keys, least_keys, mixed_heads  see Kernel
//   slack                                 see Tiling::peak_slack
//   f16_products                          with an FP8 cache: multiply in f16, whatever Q's type is
void choose_tiling(ScheduleContext &context, int rows, int keys, int warps, int resident);

// The Funcs that are copied from memory into shared tiles, each one once.
struct Copies {
    std::vector<Halide::Func> queries;
    std::vector<Halide::Func> cache;  // for each block: keys, values and any scales
};

// Makes one loop over the key blocks, with every stage a tile inside it or around it. The operands are
// in shared memory and all else is in registers. The caller adds the two tile_matmuls.
Copies place_stages(AttentionPipeline &p, ScheduleContext &context);

// Keeps the queries in registers for the whole loop, rather than reading them again for each block.
void hold_queries(AttentionPipeline &p);

// For queries that an instruction cannot read as they are stored: converts them once, into shared memory.
// With `from_registers` they take no room there before that.
void convert_queries_into_shared(AttentionPipeline &p, ScheduleContext &context, bool from_registers);

// Has all the warps first widen each block of values, and if `keys_too` of keys, into shared memory, where
// the products read it.
void widen_into_shared(AttentionPipeline &p, ScheduleContext &context, bool keys_too = true);

// Has a producer widen the values as it copies them, and if `keys_too` the keys. `copies` then lists those
// tiles.
void widen_in_producer(AttentionPipeline &p, Copies &copies, ScheduleContext &context, bool keys_too);

// Puts the softmax's folds into one loop over the blocks, with its other stages inside.
void place_softmax(algorithm::OnlineSoftmax &softmax, algorithm::Normalized &normalized,
                   ScheduleContext &context);

// Skips each block's maximum unless its weights turn out too large without it.
void speculate_on_peak(AttentionPipeline &p, ScheduleContext &context);

}  // namespace halation::gpu
