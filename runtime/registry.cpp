// The process's devices and its own kernels. Nothing here takes a lock, so fork() cannot strand one,
// and nothing is destroyed, so calls may go on while the process exits.
#include <array>
#include <atomic>

#include "runtime/device.h"
#include "runtime/error.h"

namespace halation::internal {
namespace {

// Far from the public types, which may grow.
constexpr int32_t kFirstAddedType = 1000;

using Slots = std::array<std::atomic<Device *>, kMostDevices>;
std::array<Slots, HALATION_DEVICE_HIP + 1> opened;
Slots added;

// Each registration makes a new list, since a device may be reading the one before it.
struct Registration {
    std::vector<const Kernel *> kernels;
    const Registration *earlier;
};
std::atomic<const Registration *> latest;
std::atomic<bool> set_aside;

std::unique_ptr<Device> open_device(int32_t type, int32_t index) {
    if (type == HALATION_DEVICE_CUDA) return open_cuda_device(index);
    if (type == HALATION_DEVICE_HIP) return open_hip_device(index);
    if (index != 0) fail(HALATION_NO_DEVICE, "device_index is ", index, "; the CPU is device 0");
    return open_cpu_device();
}

bool claim(std::atomic<Device *> &slot, std::unique_ptr<Device> &device) {
    Device *vacant = nullptr;
    return slot.compare_exchange_strong(vacant, device.get()) && device.release() != nullptr;
}

}  // namespace

Device &find_device(int32_t type, int32_t index) {
    if (type >= kFirstAddedType && type < kFirstAddedType + kMostDevices) {
        if (index != 0) fail(HALATION_NO_DEVICE, "device_index is ", index, "; this type has only device 0");
        if (Device *device = added[type - kFirstAddedType].load()) return *device;
    }
    if (type < HALATION_DEVICE_CPU || type > HALATION_DEVICE_HIP)
        fail(HALATION_INVALID_ARGUMENT, "device_type is ", type,
             "; it must be HALATION_DEVICE_CPU, HALATION_DEVICE_CUDA or HALATION_DEVICE_HIP");
    if (index < 0 || index >= kMostDevices)
        fail(HALATION_NO_DEVICE, "device_index is ", index, "; it must be 0 or more, and below ",
             kMostDevices);
    std::atomic<Device *> &slot = opened[type][index];
    if (slot.load() == nullptr) {
        // Threads that race here each open one, and all but the first close theirs again.
        std::unique_ptr<Device> device = open_device(type, index);
        claim(slot, device);
    }
    return *slot.load();
}

int32_t add_device(std::unique_ptr<Device> device) {
    for (int32_t n = 0; n < kMostDevices; n++)
        if (claim(added[n], device)) return kFirstAddedType + n;
    fail(HALATION_INTERNAL_ERROR, "more than ", kMostDevices, " devices were added");
}

void register_kernels(KernelTable table) { register_kernels(table, 1); }

bool has_set_kernels_aside() { return set_aside; }

void register_kernels(KernelTable table, int32_t compiled_for) {
    if (compiled_for != kKernelInterface) {
        set_aside = true;
        return;
    }
    auto next = std::make_unique<Registration>(Registration{{}, latest.load()});
    do {
        next->kernels = next->earlier != nullptr ? next->earlier->kernels : std::vector<const Kernel *>();
        next->kernels.insert(next->kernels.end(), table.kernels, table.kernels + table.count);
    } while (!latest.compare_exchange_strong(next->earlier, next.get()));
    static_cast<void>(next.release());
}

KernelTable registered_kernels() {
    const Registration *all = latest.load();
    return all != nullptr ? KernelTable{all->kernels.data(), all->kernels.size()} : KernelTable{nullptr, 0};
}

}  // namespace halation::internal
