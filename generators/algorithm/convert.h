// Converts one head of one token between Q's 16-bit type and another, for a target whose attention kernels
// take neither F32 nor FP8 queries as they lie. See ConvertCall in runtime/abi/call.h.
#pragma once
#include "generators/algorithm/results.h"

namespace halation::algorithm {

struct ConvertRows {
    Func row{"row"};  // (d, i), with one row
    std::vector<Scatter> outputs;

    explicit ConvertRows(const Spec &spec);
};

}  // namespace halation::algorithm
