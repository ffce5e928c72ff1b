// OpenMP can be told to pin threads. It then pins the main thread to its first place, and only it still knows
// where the process was allowed to run.
#pragma once
#include <vector>

#include "runtime/cpu/processors.h"

namespace halation::internal {

// Empty unless the environment asks for pinning and the process has loaded an OpenMP library.
std::vector<ProcessorMask> openmp_places();

}  // namespace halation::internal
