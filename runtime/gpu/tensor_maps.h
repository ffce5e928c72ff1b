// Describes a call's tensors to the bulk copy engine (TMA).
#pragma once
#include "runtime/abi/gpu_launch.h"
#include "runtime/gpu/driver.h"

namespace halation::internal {

// Fills in the maps that the kernel can use. It gathers the rows of a tensor that gets none.
void map_operands(AttentionLaunch &launch, const Kernel &kernel, GpuDriver &driver);

}  // namespace halation::internal
