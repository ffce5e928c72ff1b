// Judges the keys that selection chose, by its definition in docs/sparse.md and in float64.
#pragma once
#include <string>

#include "tests/reference/attention.h"

namespace halation::reference {

// `attention` has the call's queries and keys. `weights` has the token's weight for each head, and `chosen`
// is its list. Returns what is wrong with that, or nothing.
std::string selection_fault(const Attention &attention, int64_t request, int64_t token, const float *weights,
                            const std::vector<int32_t> &chosen);

}  // namespace halation::reference
