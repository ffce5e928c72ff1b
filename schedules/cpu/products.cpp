#include "schedules/cpu/products.h"

#include "generators/cpu/amx.h"

namespace halation::cpu {
using namespace Halide;

bool multiplies_by_lane(Layout layout, int lanes) { return layout == Layout::pairs && lanes == 4; }

void choose_rows_on_lanes(ScheduleContext &context) {
    const Isa isa = Isa::named(context.target);
    const int rows = context.parameters.integer("rows", 16), keys = context.parameters.integer("keys", 64);
    const std::string operands = context.parameters.word("operands", "f32");
    if (operands != "f32" && operands != "bf16" && operands != "amx")
        throw std::invalid_argument("operands is '" + operands + "'; it may be f32, bf16 or amx");
    if ((operands == "bf16" && !isa.bf16_dot) || (operands == "amx" && !isa.amx))
        throw std::invalid_argument("score: " + context.target +
                                    " has no instruction for operands=" + operands);
    require_multiple("score", "rows", rows, isa.lanes);
    const Layout layout = operands == "f32"    ? Layout::floats
                          : operands == "bf16" ? Layout::pairs
                                               : Layout::tiles;
    Staging::choose(context, layout, rows, keys);
}

int widest_step(const ScheduleContext &context) {
    const Isa isa = Isa::named(context.target);
    return std::clamp((isa.registers - 1) / (context.tiling.rows / isa.lanes) - 1, 1, 16);
}

void multiply_in_registers(Func f, const Var &across, const RVar &r, Layout layout, int lanes,
                           int prefetches) {
    const Var vector("vector");
    const RVar chunk("r_chunk"), pair("r_pair"), step("r_step");
    f.split(i, vector, i, lanes).vectorize(i).unroll(vector).unroll(across);
    Stage sum = f.update();
    sum.split(i, vector, i, lanes).unroll(vector).unroll(across);
    // Channels are stored a chunk at a time; keys are not, but are no slower for it.
    const int channels = multiplies_by_lane(layout, lanes) ? 2 * lanes : kChunk;
    sum.split(r, chunk, step, across.same_as(j) ? channels : 2);
    if (layout == Layout::floats) {
        sum.reorder(i, vector, across, step, chunk).vectorize(i);
    } else {
        sum.split(step, step, pair, 2).reorder(pair, i, vector, across, step, chunk);
        sum.atomic().vectorize(pair).vectorize(i);
    }
    if (layout == Layout::floats && across.same_as(j))
        sum.unroll(step, 4);
    else
        sum.unroll(step);
    if (prefetches > 0) prefetch_next_block(sum, chunk, prefetches);
}

Func store_by_key(Func f, int keys) {
    return f.compute_root().reorder_storage(i, j, b).bound_storage(j, keys);
}

void multiply_by_keys(Func product, Func of_keys, const RDom &rd, const ScheduleContext &context,
                      int key_step) {
    const Layout layout = Staging::of(context).layout();
    const int lanes = Isa::named(context.target).lanes, keys = context.tiling.key_block;
    if (layout == Layout::tiles)
        return tile_matmul(store_by_key(product, keys), i, context.tiling.rows, j, rd);
    const Var vector("vector"), inner("inner");
    Func kept = store_by_key(product.in(), keys);
    kept.split(j, j, inner, key_step, TailStrategy::RoundUp).split(i, vector, i, lanes);
    kept.reorder(i, vector, inner, j).vectorize(i).unroll(vector).unroll(inner);
    const bool by_lane = multiplies_by_lane(layout, lanes);
    const int prefetches = by_lane ? 1 : key_step;
    multiply_in_registers(product.compute_at(kept, j).reorder_storage(i, j, b), j, rd, layout, lanes,
                          prefetches);
    if (by_lane) of_keys.compute_at(product, RVar(prefetching_loop(prefetches))).vectorize(d).unroll(j);
}

}  // namespace halation::cpu
