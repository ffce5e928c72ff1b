// Pipelines that have nothing to do with attention, each with a schedule for any architecture.
#pragma once
#include "tests/backend/harness/sketch.h"

namespace halation::tile::tests {

using Definition = std::function<void(Sketch &)>;
using Pipelines = std::vector<std::pair<std::string, Definition>>;

// row_pipelines.cpp: norms, softmax and block scales, on rows that are dealt to lanes
Pipelines row_pipelines();
void softmax(Sketch &s);
// matmul_pipelines.cpp: rotary embeddings, quantized weights and indexers, around a matrix instruction
Pipelines matmul_pipelines();
void blocked_matmul(Sketch &s);
void listed_rows(Sketch &s);
void chained_matmuls(Sketch &s);
// narrow_pipelines.cpp: operands of 8 and 4 bits, in each way that the chip can convert or multiply them
Pipelines narrow_pipelines(const Architecture &chip);
// It reads every so-manyth byte of its input.
Definition widened_by_producer(int stride);
// arithmetic_pipelines.cpp: each of Halide's operators and functions, in each type
Pipelines arithmetic_pipelines();

}  // namespace halation::tile::tests
