// The little that the GPU launcher needs from CUDA, HIP or a simulator. Methods throw Failure.
#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/abi/gpu_code.h"
#include "runtime/device.h"

namespace halation::internal {

struct GpuProperties {
    std::string name;
    std::vector<std::string> targets;  // the kernel targets that it runs, best first
    int processors = 0;
    int shared_bytes_per_cta = 0;
    int64_t l2_bytes = 0;
};

struct LoadedKernel {
    void *function = nullptr;
    int resident_ctas = 0;  // on one processor
};

// A tensor as the bulk copy engine sees it. Innermost dimension first; stride_bytes[0] is the element
// size. A box is 128 bytes wide, lands in the 128-byte swizzle, and reads zeros outside the tensor.
struct TensorMapShape {
    void *data;
    int rank;
    uint64_t extent[5], stride_bytes[5];
    uint32_t box[5];
};

// Every method makes its device current, and leaves the calling thread's current device as it was.
class GpuDriver {
public:
    virtual ~GpuDriver() = default;
    virtual const GpuProperties &properties() const = 0;
    // The kernels that this driver can load, of all targets.
    virtual KernelTable kernel_table() const = 0;
    // The entry point has the kernel's name. Safe while a stream is being captured.
    virtual LoadedKernel load(const Kernel &kernel) = 0;
    // `arguments` is the kernel's one parameter, a struct. A stream of another device is refused. With
    // `early_start` the kernel may begin before earlier work ends, and waits for that work itself.
    virtual void launch(const Kernel &kernel, const LoadedKernel &loaded, int ctas, const void *arguments,
                        size_t argument_bytes, void *stream, bool early_start) = 0;
    virtual void encode(TensorMap &map, const TensorMapShape &shape) = 0;

    virtual void *allocate(size_t bytes) = 0;
    virtual void release(void *memory) noexcept = 0;
    virtual void upload(void *to, const void *from, size_t bytes, void *stream) = 0;
    virtual void download(void *to, const void *from, size_t bytes, void *stream) = 0;
    virtual void synchronize(void *stream) = 0;
};

// These throw HALATION_NO_DEVICE, and say why there is none.
std::unique_ptr<GpuDriver> open_cuda_driver(int index);
std::unique_ptr<GpuDriver> open_hip_driver(int index);

// The launcher that all GPUs share.
std::unique_ptr<Device> make_gpu_device(std::unique_ptr<GpuDriver> driver);

}  // namespace halation::internal
