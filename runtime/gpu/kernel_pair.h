// Chooses the one or two kernels of a GPU call. Only the device knows each request's rows, so this guesses
// from the totals, and a wrong guess costs only time.
#pragma once
#include "runtime/dispatch.h"

namespace halation::internal {

struct KernelPair {
    const Kernel *first;
    // If not null, a second launch takes the requests of at most kMostNarrowRows rows.
    const Kernel *for_short;
};

KernelPair choose_kernel_pair(const KernelSet &set, const AttentionCall &call, const char *forced);

}  // namespace halation::internal
