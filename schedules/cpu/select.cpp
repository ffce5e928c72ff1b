// cpu_select: the scores for selection. A token's heads lie along the vector lanes, as cpu_prefill's rows do.
//
// Parameters: rows, keys and operands, as for cpu_prefill.
#include "generators/cpu/isa.h"
#include "schedules/cpu/products.h"

namespace halation::cpu {
namespace {
using namespace Halide;

void apply(SelectPipeline &p, ScheduleContext &context) {
    const int lanes = Isa::named(context.target).lanes, keys = context.tiling.key_block;
    const int step = largest_power_of_two(widest_step(context));
    require_multiple("product", "keys", keys, std::max(step, lanes));
    shorten(p.product, Staging::of(context).key_chunks * kChunk);
    multiply_by_keys(p.product, p.operands.keys.converted, p.rd, context, step);
    p.head_weight.compute_root();
    if (p.operands.key_scale.defined()) p.operands.key_scale.compute_root();

    // Each lane sums its own heads; the lanes of a vector of scores are then added all at once.
    const RVar vector("r_vector"), r_lane("r_lane");
    const Var lane("lane");
    Func partial = p.score.update().split(p.ri, vector, r_lane, lanes).rfactor(r_lane, lane);
    partial.compute_root().reorder_storage(lane, j, b).reorder(lane, j).vectorize(lane);
    partial.update().reorder(lane, vector, j).vectorize(lane).unroll(vector);
    add_lanes_of_scores(p.score, r_lane, lanes);
    p.output.vectorize(j, lanes);
}

const Registered<SelectSchedule> select_keys("cpu_select", {choose_rows_on_lanes, apply});

}  // namespace
}  // namespace halation::cpu
