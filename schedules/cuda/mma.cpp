// Attention on mma.sync, for sm_80 and later. The warps that compute also copy, some blocks ahead.
//
// Decode waits on memory, so a block is one warp with no barrier to wait at, and many share a processor.
// Warps split the rows of a tall tile, or the keys and channels of one whose sums overflow a warp.
#include "schedules/gpu/attention_stages.h"

namespace halation {
namespace {

void choose(ScheduleContext &context) {
    Parameters &given = context.parameters;
    gpu::choose_tiling(context, given.integer("rows", 16), given.integer("keys", 32),
                       given.integer("row_warps", 1) * given.integer("column_warps", 1), 1);
}

void apply(AttentionPipeline &p, ScheduleContext &context) {
    Parameters &given = context.parameters;
    const int row_warps = given.integer("row_warps", 1), column_warps = given.integer("column_warps", 1);
    for (Halide::Func copy : gpu::place_stages(p, context).cache)
        copy.ring_buffer(given.integer("stages", 2));
    if (given.integer("hold_queries", 0) != 0) gpu::hold_queries(p);
    // Each warp needs the weights of every key, but has computed only some.
    if (column_warps > 1) p.softmax.share.store_in(Halide::MemoryType::GPUShared);
    if (context.tiling.rows > 32) context.tiles.fuse_offset(p.softmax.weight);

    tile::Matmul scores{"mma_16x8x16", 1, row_warps, column_warps}, mix = scores;
    if (context.spec.fp8) {
        // ldmatrix delivers bytes in pairs along whichever dimension is contiguous.
        scores.interleave_k = 2;
        if (context.spec.general)
            scores.interleave_n = mix.interleave_k = 2;
        else
            mix.interleave_n = 2;
    }
    context.tiles.tile_matmul(p.score, scores);
    context.tiles.tile_matmul(p.softmax.block_mix, mix);
}

const Registered<AttentionSchedule> mma("cuda_mma", {choose, apply});

}  // namespace
}  // namespace halation
