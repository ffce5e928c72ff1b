// Steps that attention and selection both take with a kernel's parts.
#pragma once
#include <cstddef>

#include "runtime/cpu/plan.h"

namespace halation::internal {

// What absent scales point at.
float *unit_scale();

AttentionFrame frame_of(const AttentionCall &call);

// Puts the queries of the frame's tile at `staged`, as the kernel's fold reads them. If that is not as
// rows, `spare` must have room for them too.
void stage_queries(AttentionFrame &frame, const AttentionCall &call, const Kernel &kernel, std::byte *staged,
                   void *spare);

}  // namespace halation::internal
