// A CUDA schedule in few lines: each warp owns 16 query rows, and both products run on tensor cores.
#include "schedules/gpu/attention_stages.h"

namespace {
using namespace halation;

void choose(ScheduleContext &context) {
    const int rows = context.parameters.integer("rows", 64), keys = context.parameters.integer("keys", 64);
    gpu::choose_tiling(context, rows, keys, /*warps=*/4, /*resident=*/1);
}

void apply(AttentionPipeline &p, ScheduleContext &context) {
    // One loop over the blocks of keys. K and V are copied to shared memory some blocks ahead of their use.
    for (Halide::Func copy : gpu::place_stages(p, context).cache)
        copy.ring_buffer(context.parameters.integer("stages", 2));
    gpu::hold_queries(p);

    const tile::Matmul on_tensor_cores{"mma_16x8x16", /*m_dimension=*/1, /*warps_m=*/4, /*warps_n=*/1};
    context.tiles.tile_matmul(p.score, on_tensor_cores);
    context.tiles.tile_matmul(p.softmax.block_mix, on_tensor_cores);
}

const Registered<AttentionSchedule> simple("simple_cuda", {choose, apply});

}  // namespace
