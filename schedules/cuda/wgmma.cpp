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

void apply(AttentionPipeline &p, ScheduleContext &context) {
    Parameters &given = context.parameters;
    tile::Directives &tiles = context.tiles;
    const gpu::Copies copies = gpu::place_stages(p, context);
    for (Halide::Func copy : copies.queries) copy.ring_buffer(given.integer("query_stages", 1)).async();
    for (Halide::Func copy : copies.cache) {
        copy.ring_buffer(given.integer("stages", 2)).async();
        if (const int box = given.integer("box", 16); box > 0)
            tiles.copy_with(copy, tile::CopyEngine::bulk, box);
    }
    tiles.producer_registers = given.integer("producer_registers", 56);
    if (given.integer("hold_queries", 0) != 0) gpu::hold_queries(p);

    const int column_groups = given.integer("column_groups", 1);
    if (column_groups > 1) p.softmax.share.store_in(Halide::MemoryType::GPUShared);
    const tile::Matmul matmul{"wgmma", 1, context.tiling.rows / 16, column_groups};
    tiles.tile_matmul(p.score, matmul);
    tiles.tile_matmul(p.softmax.block_mix, matmul);

    // One block's softmax runs while the block before it is mixed in, and while the other group multiplies.
    if (given.integer("overlap", 1) != 0) tiles.delay(p.softmax.mix);
    tiles.take_turns = given.integer("turns", 1) != 0;
    if (given.integer("fuse_offset", 1) != 0) tiles.fuse_offset(p.softmax.weight);
}

const Registered<AttentionSchedule> wgmma("cuda_wgmma", {choose, apply});

}  // namespace
}  // namespace halation
