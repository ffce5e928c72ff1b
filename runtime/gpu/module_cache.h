// Loads each image once, although many kernels share it.
#pragma once
#include <map>
#include <mutex>

#include "runtime/error.h"
#include "runtime/gpu/kernel_code.h"
#include "runtime/kernel_table.h"

namespace halation::internal {

inline const GpuKernelCode &gpu_code(const Kernel &kernel) {
    return *static_cast<const GpuKernelCode *>(kernel.code);
}

class ModuleCache {
public:
    // `load` takes an image and returns its module. If it throws, the next call tries again.
    template <class Load>
    void *module_of(const Kernel &kernel, Load load) {
        const unsigned char *image = gpu_code(kernel).image;
        if (image == nullptr) fail(HALATION_INTERNAL_ERROR, "kernel ", kernel.name, " has no device code");
        const std::lock_guard<std::mutex> lock(mutex_);
        void *&module = modules_[image];
        if (module == nullptr) module = load(image);
        return module;
    }

private:
    std::mutex mutex_;
    std::map<const void *, void *> modules_;
};

}  // namespace halation::internal
