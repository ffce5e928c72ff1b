// Random tile pipelines: loads, maps, partial updates, reductions, matmuls, folds, scans and stores, at
// random indices and under random schedules. Every value is a whole number, so results must match exactly.
#pragma once
#include "tests/backend/harness/sketch.h"

namespace halation::tile::tests {

// The same seed gives the same pipeline. The back end may refuse a few.
void draw_pipeline(Sketch &sketch, uint32_t seed);

}  // namespace halation::tile::tests
