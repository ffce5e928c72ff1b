// The two products of cpu_decode, which read K and V where they lie.
#pragma once
#include "generators/cpu/staging.h"

namespace halation::cpu {

// With channels along the vector lanes. The first is for `choose`, and the second for `apply`.
void stage_for_vectors(ScheduleContext &context, int rows, int keys);
void multiply_in_vectors(AttentionPipeline &p, const ScheduleContext &context, int prefetch);

// The same on AMX.
void stage_for_tiles(ScheduleContext &context, int rows, int keys);
void multiply_in_tiles(AttentionPipeline &p, int prefetch);

}  // namespace halation::cpu
