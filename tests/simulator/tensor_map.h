// Tensor maps, with the limits that cuTensorMapEncodeTiled documents.
#pragma once
#include <array>
#include <vector>

#include "runtime/gpu/driver.h"
#include "tests/simulator/shared_memory.h"

namespace halation::simulator {

void encode_tensor_map(internal::TensorMap &map, const internal::TensorMapShape &shape);

// Appends the 16-byte pieces of the box with the given corner, as they land at shared address `to`.
void cut_box(std::vector<PendingCopy> &pieces, const void *map, uint32_t to,
             const std::array<int, 5> &corner);

}  // namespace halation::simulator
