// Which cards count: those that this build has kernels for, under a driver that can load them.
#include <algorithm>

#include "runtime/device.h"
#include "tests/drivers/expect_failure.h"
#include "tests/drivers/fake_machine.h"

namespace halation::tests {
namespace {

using namespace internal;

FakeMachine &with_cards(const std::string &first, const std::string &second) {
    FakeMachine &machine = fake_machine() = {};
    machine.first_architecture = first;
    machine.architecture = second;
    machine.current = {0};
    return machine;
}

bool is_built(const std::string &target) {
    const KernelTable table = built_in_kernels();
    return std::any_of(table.kernels, table.kernels + table.count,
                       [&](const Kernel *kernel) { return target == kernel->target; });
}

TEST(UsableDevices, AreThoseWithKernels) {
    with_cards("gfx1030", "gfx942");
    EXPECT_EQ(halation_device_count(HALATION_DEVICE_HIP), is_built("gfx942") ? 1 : 0);
    expect_failure(HALATION_NO_DEVICE, "HIP device 0 needs gfx1030 kernels", [] { open_hip_device(0); });
    if (is_built("gfx942"))
        EXPECT_EQ(open_hip_device(1)->architecture(), "gfx942");
    else
        expect_failure(HALATION_NO_DEVICE, "add gfx942 to HALATION_TARGETS", [] { open_hip_device(1); });
}

TEST(UsableDevices, AreCountedWithoutMakingAContext) {
    const FakeMachine &machine = with_cards("75", "80");
    EXPECT_EQ(halation_device_count(HALATION_DEVICE_CUDA), is_built("sm_80") ? 1 : 0);
    EXPECT_EQ(machine.contexts_made, 0);
}

TEST(UsableDevices, NeedADriverForTheirCode) {
    with_cards("80", "120").driver_version = 11080;
    EXPECT_EQ(halation_device_count(HALATION_DEVICE_CUDA), 0);
    const char *cause = is_built("sm_80")
                            ? "it is for CUDA 11.8, and on device 0 this build needs a driver for CUDA 1"
                            : "add sm_80 to HALATION_TARGETS";
    expect_failure(HALATION_NO_DEVICE, cause, [] { open_cuda_device(0); });
}

}  // namespace
}  // namespace halation::tests
