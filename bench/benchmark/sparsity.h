// The contents of a workload's ranges, lists and mask, as 32-bit words.
#pragma once
#include "bench/benchmark/workload.h"

namespace halation::benchmarks {

std::vector<int32_t> key_ranges_of(const Workload &w);
// Random keys that each token sees, all different and in no order. With by_slot, the requests' keys follow
// each other in the cache from `first_slot` on.
std::vector<int32_t> key_lists_of(const Workload &w, int64_t first_slot);
// [tokens, keys], for every request and head.
std::vector<int32_t> mask_of(const Workload &w);

}  // namespace halation::benchmarks
