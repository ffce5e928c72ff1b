// A GpuDriver over the simulator. A launch has ended when it returns, unless its stream is a Graph's.
#pragma once
#include <memory>
#include <string>

#include "runtime/gpu/driver.h"

namespace halation::simulator {

// Throws HALATION_NO_DEVICE if there is no such architecture.
std::unique_ptr<internal::GpuDriver> make_driver(const std::string &architecture,
                                                 internal::KernelTable kernels);

}  // namespace halation::simulator
