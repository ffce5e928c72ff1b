// NVIDIA cards, through libcuda. We work in each device's primary context, as the CUDA runtime does.
#include <algorithm>
#include <array>
#include <string_view>

#include "runtime/error.h"
#include "runtime/gpu/cuda_api.h"
#include "runtime/gpu/driver.h"
#include "runtime/gpu/module_cache.h"
#include "runtime/gpu/vendor_library.h"

namespace halation::internal {
namespace {

using namespace cuda;

class Cuda : public Functions {
public:
    Cuda() {
        const VendorLibrary library("CUDA", {"libcuda.so.1"});
#define HALATION_BIND(name, symbol, parameters) library.bind(name, #symbol);
        HALATION_CUDA_FUNCTIONS(HALATION_BIND)
#undef HALATION_BIND
        Result result = init(0);
        if (result == kSuccess) result = device_count(&devices);
        if (result != kSuccess)
            fail(HALATION_NO_DEVICE, "no CUDA device: ", describe(result),
                 result == kNotInitialized ? "; CUDA cannot be used after fork() if the parent started it"
                                           : "");
    }

    template <class... Parts>
    void check(Result result, const Parts &...action) const {
        if (result != kSuccess)
            fail(result == kOutOfMemory ? HALATION_OUT_OF_MEMORY : HALATION_DEVICE_ERROR, "CUDA could not ",
                 action..., ": ", describe(result));
    }

    int devices = 0;
    ForkGuard fork_guard;

private:
    std::string describe(Result result) const {
        const char *name = nullptr;
        const char *meaning = nullptr;
        if (error_name(result, &name) != kSuccess || error_string(result, &meaning) != kSuccess)
            return text("error ", result);
        const bool too_new = result == kUnsupportedPtxVersion || result == kNoBinaryForGpu;
        return text(meaning, " (", name, ")",
                    too_new ? "; update the driver, or build with an older CUDA toolkit" : "");
    }
};

const Cuda &open_cuda() {
    static const Cuda cuda;
    cuda.fork_guard.check("CUDA");
    return cuda;
}

// Makes a context current for a while. Usually it is current already, and this costs one query.
class ContextScope {
public:
    ContextScope(const Cuda &cuda, Handle context) : cuda_(cuda) {
        cuda.fork_guard.check("CUDA");
        Handle current = nullptr;
        cuda.check(cuda.current_context(&current), "read the current context");
        pushed_ = current != context;
        if (pushed_) cuda.check(cuda.push_context(context), "make the device current");
    }
    ContextScope(const ContextScope &) = delete;
    ContextScope &operator=(const ContextScope &) = delete;
    ~ContextScope() {
        Handle popped = nullptr;
        if (pushed_) cuda_.pop_context(&popped);
    }

private:
    const Cuda &cuda_;
    bool pushed_;
};

class CudaDriver final : public GpuDriver {
public:
    CudaDriver(const Cuda &cuda, int index) : cuda_(cuda), index_(index) {
        cuda_.check(cuda_.device(&device_, index), "open device ", index);
        std::array<char, 256> name{};
        cuda_.check(cuda_.device_name(name.data(), int(name.size()) - 1, device_), "name device ", index);
        properties_.name = name.data();
        const int major = attribute(kCapabilityMajor);
        const int minor = attribute(kCapabilityMinor);
        if (major < 8)
            fail(HALATION_UNSUPPORTED, "CUDA device ", index, " (", properties_.name,
                 ") has compute capability ", major, ".", minor, "; Halation needs 8.0 or later");
        if (major == 9 && minor == 0) properties_.targets.emplace_back("sm_90a");
        properties_.targets.emplace_back("sm_80");
        properties_.processors = attribute(kProcessorCount);
        properties_.shared_bytes_per_block = attribute(kSharedBytesPerBlock);
        properties_.l2_bytes = attribute(kL2Bytes);
        const RelaxedCapture relaxed(cuda_.exchange_capture_mode, kCaptureRelaxed);
        cuda_.check(cuda_.retain_primary_context(&context_, device_), "start device ", index);
    }

    const GpuProperties &properties() const override { return properties_; }

    LoadedKernel load(const Kernel &kernel) override {
        const ContextScope scope(cuda_, context_);
        const RelaxedCapture relaxed(cuda_.exchange_capture_mode, kCaptureRelaxed);
        const GpuKernelCode &code = gpu_code(kernel);
        Handle module = modules_.module_of(kernel, [&](const void *image) {
            Handle loaded = nullptr;
            cuda_.check(cuda_.load_module(&loaded, image), "load the code of ", kernel.name);
            return loaded;
        });
        LoadedKernel loaded;
        cuda_.check(cuda_.module_function(&loaded.function, module, kernel.name), "find ", kernel.name);
        cuda_.check(cuda_.set_function_attribute(loaded.function, kMaxDynamicSharedBytes, code.shared_bytes),
                    "give ", code.shared_bytes, " bytes of shared memory to ", kernel.name);
        cuda_.check(cuda_.set_function_attribute(loaded.function, kPreferredCarveOut, kCarveOutAllShared),
                    "set the shared memory carve-out of ", kernel.name);
        cuda_.check(cuda_.occupancy(&loaded.resident_blocks, loaded.function, code.threads,
                                    size_t(code.shared_bytes)),
                    "compute the occupancy of ", kernel.name);
        return loaded;
    }

    void launch(const Kernel &kernel, const LoadedKernel &loaded, int blocks, const void *arguments,
                size_t /*argument_bytes*/, void *stream, bool early_start) override {
        const ContextScope scope(cuda_, context_);
        check_owner(stream);
        const GpuKernelCode &code = gpu_code(kernel);
        LaunchAttribute overlap{kProgrammaticStreamSerialization, {1}};
        // Code built for sm_80 has no instruction with which to wait, even when it runs on a later card.
        const bool overlaps = early_start && std::string_view(kernel.target) == "sm_90a";
        const LaunchConfig config{{unsigned(blocks), 1, 1},
                                  {unsigned(code.threads), 1, 1},
                                  unsigned(code.shared_bytes),
                                  stream,
                                  &overlap,
                                  overlaps ? 1U : 0U};
        void *parameter = const_cast<void *>(arguments);
        cuda_.check(cuda_.launch(&config, loaded.function, &parameter, nullptr), "launch ", kernel.name);
    }

    void encode(TensorMap &map, const TensorMapShape &shape) override {
        const ContextScope scope(cuda_, context_);
        const uint64_t element_bytes = shape.stride_bytes[0];
        const int type = element_bytes == 1 ? kMapUint8 : element_bytes == 2 ? kMapUint16 : kMapUint32;
        const std::array<uint32_t, 5> steps = {1, 1, 1, 1, 1};
        cuda_.check(cuda_.encode_map(&map, type, uint32_t(shape.rank), shape.data, shape.extent,
                                     shape.stride_bytes + 1, shape.box, steps.data(), kMapNotInterleaved,
                                     kMapSwizzle128, kMapPromote128, kMapFillZeros),
                    "describe a tensor to the bulk copy engine");
    }

    void *allocate(size_t bytes) override {
        const ContextScope scope(cuda_, context_);
        const RelaxedCapture relaxed(cuda_.exchange_capture_mode, kCaptureRelaxed);
        Address address = 0;
        cuda_.check(cuda_.allocate(&address, std::max<size_t>(bytes, 1)), "allocate ", bytes, " bytes");
        return reinterpret_cast<void *>(address);  // NOLINT(performance-no-int-to-ptr)
    }

    void release(void *memory) noexcept override {
        if (memory == nullptr) return;
        try {
            const ContextScope scope(cuda_, context_);
            const RelaxedCapture relaxed(cuda_.exchange_capture_mode, kCaptureRelaxed);
            cuda_.release(Address(memory));
        } catch (const std::exception &) {
            // After a fork or the driver's shutdown there is nothing left to free.
        }
    }

    void upload(void *to, const void *from, size_t bytes, void *stream) override {
        finish(stream, [&] {
            if (bytes > 0) cuda_.check(cuda_.upload(Address(to), from, bytes, stream), "copy to the device");
        });
    }

    void download(void *to, const void *from, size_t bytes, void *stream) override {
        finish(stream, [&] {
            if (bytes > 0) cuda_.check(cuda_.download(to, Address(from), bytes, stream), "copy to the host");
        });
    }

    void synchronize(void *stream) override {
        finish(stream, [] {});
    }

private:
    int attribute(int which) const {
        int value = 0;
        cuda_.check(cuda_.device_attribute(&value, which, device_), "query device ", index_);
        return value;
    }

    void check_owner(void *stream) const {
        if (uintptr_t(stream) <= kLastSpecialStream) return;
        Handle context = nullptr;
        cuda_.check(cuda_.stream_context(stream, &context), "use the stream");
        if (context == context_) return;
        // It may still be a green context, which is a share of our device.
        const ContextScope scope(cuda_, context);
        int owner = 0;
        cuda_.check(cuda_.current_device(&owner), "find the stream's device");
        if (owner != device_) refuse_foreign_stream("CUDA", owner, index_);
    }

    // Adds work to a stream, and waits for all of it.
    template <class Enqueue>
    void finish(void *stream, Enqueue enqueue) const {
        const ContextScope scope(cuda_, context_);
        check_owner(stream);
        int status = kNotCapturing;
        cuda_.check(cuda_.stream_capture_status(stream, &status), "use the stream");
        if (status != kNotCapturing) refuse_waiting_in_capture();
        const RelaxedCapture relaxed(cuda_.exchange_capture_mode, kCaptureRelaxed);
        enqueue();
        cuda_.check(cuda_.synchronize(stream), "finish the stream's work");
    }

    const Cuda &cuda_;
    int index_;
    int device_ = 0;
    Handle context_ = nullptr;
    GpuProperties properties_;
    ModuleCache modules_;
};

}  // namespace

std::unique_ptr<GpuDriver> open_cuda_driver(int index) {
    const Cuda &cuda = open_cuda();
    check_device_index("CUDA", index, cuda.devices);
    return std::make_unique<CudaDriver>(cuda, index);
}

int cuda_device_count() noexcept {
    try {
        return open_cuda().devices;
    } catch (const std::exception &) {
        return 0;
    }
}

std::unique_ptr<Device> open_cuda_device(int index) { return make_gpu_device(open_cuda_driver(index)); }

}  // namespace halation::internal
