// Attention on AMD's matrix cores: MFMA on gfx90a, gfx942 and gfx950, and WMMA on gfx1100.
//
// Both products are transposed, with query rows on the instruction's n. A lane then holds several keys of
// one row, which is how MFMA wants the next product's operand, so the weights never leave their registers.
// LDS is small and registers are plenty: queries go straight to registers, and so does the next block of
// keys and values while this one is used.
#include <cmath>
#include <numeric>

#include "schedules/gpu/attention_stages.h"

namespace halation {
namespace {
using Halide::MemoryType;

void choose(ScheduleContext &context) {
    Parameters &given = context.parameters;
    gpu::choose_tiling(context, given.integer("rows", 16), given.integer("keys", 32),
                       given.integer("row_warps", 1) * given.integer("column_warps", 1), 1);
    if (context.spec.has(internal::kFp8Queries)) context.tiling.score_from_e4m3 = tile::from_e4m3;
    // Where subnormals count as zero, the largest weight goes to the top of f16's range.
    if (tile::Architecture::named(context.target).has(tile::kFlushedOperands) &&
        context.spec.type == Halide::Float(16)) {
        context.tiling.peak_slack = std::min(context.tiling.peak_slack, 2.F);
        context.tiling.share_gain = std::exp2(15 - context.tiling.peak_slack);
    }
}

void place_operands(AttentionPipeline &p, ScheduleContext &context) {
    Parameters &given = context.parameters;
    const gpu::Copies copies = gpu::place_stages(p, context);
    // A general kernel looks at each piece's alignment as it copies, so it cannot load ahead.
    if (given.integer("prefetch", context.spec.general ? 0 : 1) != 0)
        for (const Halide::Func &copy : copies.cache)
            context.tiles.copy_with(copy, tile::CopyEngine::registers);
    const bool scores_in_fp8 = context.spec.has(internal::kFp8Queries);
    if (given.integer("widen", 0) != 0) gpu::widen_into_shared(p, context, !scores_in_fp8);
    if (given.integer("hold_queries", context.spec.general ? 0 : 1) == 0) return;
    for (Halide::Func copy : copies.queries) copy.store_in(MemoryType::Auto);
    if (scores_in_fp8) return;
    for (Halide::Func copy : copies.queries) copy.compute_inline();
    gpu::hold_queries(p);
}

void apply(AttentionPipeline &p, ScheduleContext &context) {
    place_operands(p, context);
    Parameters &given = context.parameters;
    const algorithm::Spec &spec = context.spec;
    const int row_warps = given.integer("row_warps", 1), column_warps = given.integer("column_warps", 1);
    const int key_warps = given.integer("key_warps", column_warps), keys = context.tiling.key_block;
    const tile::Architecture &architecture = tile::Architecture::named(context.target);
    const bool is_wmma = architecture.instruction_for(keys).lanes_hold_all_k();
    tile::Matmul scores{architecture.instruction_for(spec.key_dim).name, 0, key_warps, row_warps};
    tile::Matmul mix{architecture.instruction_for(keys).name, 0, column_warps, row_warps};
    scores.repeats = column_warps / std::max(key_warps, 1);

    // A lane reads 16 bytes of a key at a time, and 8 of a value, so that 16 lanes span the banks once.
    // WMMA's lanes hold whole runs of k already, and have registers for only two channels of values.
    const bool is_widened = given.integer("widen", 0) != 0;
    const auto bits_of = [&](const algorithm::CacheFormat &format) {
        // Codes that lie among their scales are decoded into registers first.
        if (is_widened || spec.takes_any_format() || format.channels > 2) return 16;
        return format.word_type.bits() / format.channels;
    };
    const int key_bits = spec.has(internal::kFp8Queries) ? 8 : bits_of(spec.k_format),
              value_bits = bits_of(spec.rope_dim > 0 ? spec.k_format : spec.v_format);
    if (spec.has(internal::kFp8Queries)) scores.instruction = "mfma_e4m3";
    if (!is_wmma) scores.widen_k = 32 / key_bits;
    if (spec.takes_blocked() && spec.rope_dim == 0) {
        // Here a channel's keys lie together.
        if (!is_wmma) scores.interleave_m = mix.interleave_k = std::gcd(32 / key_bits, keys / key_warps / 16);
    } else {
        mix.interleave_m = std::gcd(is_wmma ? 2 : 64 / value_bits, spec.value_dim / column_warps / 16);
    }
    // Each wave needs the weights of every key.
    if (key_warps > 1) p.softmax.rounded_weight.store_in(MemoryType::GPUShared);
    mix.k_in_halves = is_wmma && key_warps == 1;
    if (context.tiling.rows > 32) context.tiles.fuse_offset(p.softmax.weight);
    context.tiles.tile_matmul(p.score, scores);
    context.tiles.tile_matmul(p.softmax.block_mix, mix);
}

const Registered<AttentionSchedule> matrix_cores("amdgpu_matrix_cores", {choose, apply});

}  // namespace
}  // namespace halation
