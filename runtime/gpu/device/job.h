// A work item as it travels between warps.
#pragma once
#include "runtime/abi/gpu_launch.h"
#include "runtime/gpu/device/primitives.h"

namespace halation::tile {

using internal::AttentionLaunch;
using internal::WorkItem;

struct Job : WorkItem {
    int32_t piece, pieces;  // of a split tile. No pieces: there is no more work
};

struct ListJob : Job, internal::ListMarks {};

// What the loops know of a kernel that skips nothing. The generator's shapes derive from it, and add kRows,
// kKeyBlock, kParksPlan and Merges. See skipping.h for the rest.
struct DenseShape {
    using Job = tile::Job;
    static constexpr bool kTakesLists = false, kHasBounds = false, kScreens = false;
};

}  // namespace halation::tile
