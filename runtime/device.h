// What the API asks of a CPU or a GPU. Methods throw Failure, and may be called from many threads.
#pragma once
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "halation/halation.h"
#include "runtime/abi/call.h"
#include "runtime/abi/kernel_table.h"

namespace halation::internal {

struct KernelSet;

struct Explanation {
    std::string kernel, reason;
};

class Device {
public:
    virtual ~Device() = default;

    virtual std::string name() const = 0;
    virtual std::string architecture() const = 0;
    virtual int processors() const = 0;
    // True if the host can read its memory, so that every call checks lengths and tables.
    virtual bool is_host() const = 0;
    virtual std::vector<const Kernel *> kernels() const = 0;
    virtual const KernelSet &kernel_set() const = 0;
    virtual void initialize() = 0;

    virtual size_t workspace_bytes(const AttentionCall &call, const halation_context &context) = 0;
    virtual size_t workspace_bytes(const SelectCall &call, const halation_context &context) = 0;
    virtual Explanation explain(const AttentionCall &call, const halation_context &context) = 0;
    // These refuse a workspace that is too small before they write anything.
    virtual void run(const AttentionCall &call, const halation_context &context) = 0;
    virtual void run(const SelectCall &call, const halation_context &context) = 0;
    virtual void run(const MergeCall &call, const halation_context &context) = 0;
    virtual void run(const AppendCall &call, const halation_context &context) = 0;

    // For validation, the tools and the tests. Copies wait for the stream and for themselves.
    virtual void *allocate(size_t bytes) = 0;
    virtual void release(void *memory) noexcept = 0;
    virtual void upload(void *to, const void *from, size_t bytes, void *stream) = 0;
    virtual void download(void *to, const void *from, size_t bytes, void *stream) = 0;
    virtual void synchronize(void *stream) = 0;
};

constexpr int32_t kMostDevices = 64;  // of one type

// Devices are made on first use and live as long as the process. Throws HALATION_NO_DEVICE.
Device &find_device(int32_t type, int32_t index);

// Gives a device, such as a simulated one, a device_type of its own, and returns that type.
int32_t add_device(std::unique_ptr<Device> device);

// Each kind of device defines its own pair. A count never throws, and leaves out the devices that this
// build cannot use; opening one of those says why.
std::unique_ptr<Device> open_cpu_device();
int cuda_device_count() noexcept;
std::unique_ptr<Device> open_cuda_device(int index);
int hip_device_count() noexcept;
std::unique_ptr<Device> open_hip_device(int index);

}  // namespace halation::internal
