// The CPU as a Device. open_cpu_device() in runtime/device.h opens the best that HALATION_CPU_ISA allows.
#pragma once
#include "runtime/device.h"

namespace halation::internal {

// The CPU targets that this machine supports and that this build has kernels for, best first.
std::vector<std::string> runnable_cpu_targets();

// A device that uses no target better than `cap`, whatever the environment says.
std::unique_ptr<Device> open_cpu_device(const std::string &cap);

}  // namespace halation::internal
