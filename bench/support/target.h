// A device to run on, and memory on it, for the tool, the benchmark and the tests.
#pragma once
#include <memory>
#include <string>
#include <vector>

#include "halation/halation.h"
#include "runtime/device.h"
#include "runtime/error.h"

namespace halation::support {

using internal::fail;
using internal::Failure;
using internal::text;

// Throws a Failure with the library's message unless the status is OK.
void check(halation_status status);

// Calls the attention operation that the tensors present in `args` choose.
halation_status attend(const halation_attention_args &args, const halation_context &context);

struct Target {
    std::string name;  // "cpu", "cuda", "hip" or "sim:ARCH"
    int32_t type = HALATION_DEVICE_CPU;
    int32_t index = 0;

    // `name` may also be "auto", and a GPU may have an index, as in "cuda:1". Throws a Failure.
    static Target open(const std::string &name);
    // Up to `most` of the devices of a kind (cpu, cuda or hip) that this build can use.
    static std::vector<Target> usable(const std::string &kind, int32_t most = internal::kMostDevices);
    // The first usable device of each kind, best first.
    static std::vector<Target> available();

    bool is_gpu() const { return type == HALATION_DEVICE_CUDA || type == HALATION_DEVICE_HIP; }
    halation_context context() const;
    halation_device_info info() const;
    std::vector<std::string> kernel_names() const;
    internal::Device &device() const { return internal::find_device(type, index); }
};

class DeviceMemory {
public:
    DeviceMemory() = default;
    DeviceMemory(const Target &target, size_t bytes);
    unsigned char *data() const { return memory_.get(); }

private:
    struct Release {
        internal::Device *device;
        void operator()(unsigned char *memory) const { device->release(memory); }
    };
    std::unique_ptr<unsigned char, Release> memory_{nullptr, Release{nullptr}};
};

// Allocates the workspace that the call needs, and puts it in `context`.
DeviceMemory attach_workspace(const Target &target, const halation_attention_args &args,
                              halation_context &context);
DeviceMemory attach_workspace(const Target &target, const halation_select_args &args,
                              halation_context &context);

halation_choice explain(const halation_attention_args &args, const halation_context &context);

}  // namespace halation::support
