// Sizes a launch from shapes alone: its CTAs, its gangs and its workspace. No hardware is needed.
#pragma once
#include "runtime/abi/gpu_launch.h"
#include "runtime/dispatch.h"
#include "runtime/gpu/driver.h"
#include "runtime/gpu/screen_plan.h"

namespace halation::internal {

// Matrix units are so much faster than memory that a block of keys costs about 96 rows.
constexpr DispatchRules kGpuRules{96, [](const Kernel &kernel) { return kernel.rows <= kMostNarrowRows; }, 4};

inline const GpuKernelCode &gpu_code_of(const Kernel &kernel) {
    return *static_cast<const GpuKernelCode *>(kernel.code);
}

struct Partition {
    int32_t ctas = 0;
    Deal deal{};
    int32_t slot_rows = 0, slot_channels = 0;
    ScreenPlan screen;
    size_t workspace_bytes = 0;
};

// `capacity` is how many of the kernel's CTAs the device holds at once. No request that the launch
// serves has more than `most_rows` query rows for each KV head.
Partition partition(const AttentionCall &call, const Kernel &kernel, int32_t capacity, int32_t most_rows);

// Gives the launch its deal, and its part of the workspace.
void lay_out_workspace(AttentionLaunch &launch, const Partition &plan, void *workspace);

}  // namespace halation::internal
