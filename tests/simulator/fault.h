// How the simulator reports what a kernel did wrong. The launch adds the kernel's name and the thread.
#pragma once
#include "runtime/error.h"

namespace halation::simulator {

template <class... Parts>
[[noreturn]] void fault(const Parts &...parts) {
    internal::fail(HALATION_DEVICE_ERROR, parts...);
}

}  // namespace halation::simulator
