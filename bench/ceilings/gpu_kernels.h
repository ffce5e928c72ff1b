// What the kernels of gpu_kernels.cu and their launcher agree on.
#pragma once

namespace halation::ceilings {

constexpr int kThreads = 256;
// For each thread, whatever the matrix instruction.
constexpr int kFlopsPerRound = 32768;

}  // namespace halation::ceilings
