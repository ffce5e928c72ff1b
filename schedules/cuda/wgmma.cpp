// Attention on Hopper's wgmma. A producer warpgroup fills rings of keys and values by bulk copies, and
// runs on into the next work item. Each computing warpgroup owns 64 rows.
#include "schedules/gpu/attention_stages.h"

namespace halation {
namespace {

void choose(ScheduleContext &context) {
    Parameters &given = context.parameters;
    const int rows = given.integer("rows", 128);
    gpu::choose_tiling(context, rows, given.integer("keys", 128),
                       rows / 16 * given.integer("column_groups", 1), 1);
}

// Groups that split a block's keys would each read all the queries from shared memory, which then limits
// their speed. So the first computes all the weights, and hands them over.
void score_on_first_warps(AttentionPipeline &p, tile::Directives &tiles, int warps) {
    algorithm::OnlineSoftmax &s = p.softmax;
    for (const Halide::Func &step : p.logits.steps) tiles.only_on_warps(step, warps);
    for (const Halide::Func &stage :
         {p.score, s.block_peak, s.peak, s.decay, s.weight, s.share, s.block_sum, s.last_peak, s.total})
        tiles.only_on_warps(stage, warps);
    for (Halide::Func for_all : {s.decay, p.normalized.value().factor})
        for_all.store_in(Halide::MemoryType::GPUShared);
}

void apply(AttentionPipeline &p, ScheduleContext &context) {
    Parameters &given = context.parameters;
    tile::Directives &tiles = context.tiles;
    const gpu::Copies copies = gpu::place_stages(p, context);
    // With no room to load them ahead, all the computing warps fetch queries faster than one producer warp.
    if (const int stages = given.integer("query_stages", 2); stages > 0)
        for (Halide::Func copy : copies.queries) copy.ring_buffer(stages).async();
    for (Halide::Func copy : copies.cache) {
        copy.ring_buffer(given.integer("stages", 2)).async();
        if (const int box = given.integer("box", 16); box > 0)
            tiles.copy_with(copy, tile::CopyEngine::bulk, box);
    }
    tiles.producer_registers = given.integer("producer_registers", 56);
    if (given.integer("hold_queries", 0) != 0) gpu::hold_queries(p);

    const int column_groups = given.integer("column_groups", 1);
    const int row_warps = context.tiling.rows / 16;
    const bool one_scorer = column_groups > 1 && given.integer("one_scorer", 0) != 0;
    if (column_groups > 1) p.softmax.share.store_in(Halide::MemoryType::GPUShared);
    if (one_scorer) score_on_first_warps(p, tiles, row_warps);
    tiles.tile_matmul(p.score, {"wgmma", 1, row_warps, one_scorer ? 1 : column_groups});
    tiles.tile_matmul(p.softmax.block_mix, {"wgmma", 1, row_warps, column_groups});

    // One block's softmax runs while the block before it is mixed in, and while the other group multiplies.
    if (given.integer("overlap", 1) != 0) tiles.delay(p.softmax.mix);
    tiles.take_turns = given.integer("turns", 1) != 0;
    if (given.integer("fuse_offset", 1) != 0) tiles.fuse_offset(p.softmax.weight);
    if (given.integer("speculate", 1) != 0) gpu::speculate_on_peak(p, context);
}

const Registered<AttentionSchedule> wgmma("cuda_wgmma", {choose, apply});

}  // namespace
}  // namespace halation
