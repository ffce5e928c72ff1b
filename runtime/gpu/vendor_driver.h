// The logic that the CUDA and HIP drivers share: modules, memory, streams and graph capture.
#pragma once
#include <map>
#include <mutex>

#include "runtime/gpu/driver.h"
#include "runtime/gpu/vendor_library.h"

namespace halation::internal {

class VendorDriver : public GpuDriver {
public:
    const GpuProperties &properties() const final { return properties_; }
    KernelTable kernel_table() const final { return built_in_kernels(); }
    LoadedKernel load(const Kernel &kernel) final;
    void launch(const Kernel &kernel, const LoadedKernel &loaded, int ctas, const void *arguments,
                size_t argument_bytes, void *stream, bool early_start) final;
    void *allocate(size_t bytes) final;
    void release(void *memory) noexcept final;
    void upload(void *to, const void *from, size_t bytes, void *stream) final;
    void download(void *to, const void *from, size_t bytes, void *stream) final;
    void synchronize(void *stream) final;

protected:
    VendorDriver(const VendorLibrary &library, int index);

    // Makes our device current for a while. Usually it is current already, and this costs one query.
    class Current {
    public:
        explicit Current(const VendorDriver &driver);
        Current(const Current &) = delete;
        Current &operator=(const Current &) = delete;
        ~Current();

    private:
        const VendorDriver &driver_;
        int previous_;
    };

    // Lets this thread load code and allocate for a while, without spoiling a capture that is under way.
    class RelaxedCapture {
    public:
        explicit RelaxedCapture(const VendorLibrary &library);
        RelaxedCapture(const RelaxedCapture &) = delete;
        RelaxedCapture &operator=(const RelaxedCapture &) = delete;
        ~RelaxedCapture();

    private:
        const VendorLibrary &library_;
        int mode_ = vendor::kCaptureRelaxed;
    };

    struct Launch {
        const Kernel &kernel;
        const GpuKernelCode &code;
        vendor::Handle function, stream;
        unsigned ctas;
        void **parameters;
        bool early_start;
    };

    static constexpr int kWasCurrent = -1;
    int index() const { return index_; }
    void set_properties(GpuProperties properties) { properties_ = std::move(properties); }

private:
    // Returns kWasCurrent, or what `leave` needs to undo it.
    virtual int enter() const = 0;
    virtual void leave(int previous) const noexcept = 0;
    // The index of the device that a stream was made on.
    virtual int owner_of(vendor::Handle stream) const = 0;
    virtual void configure(vendor::Handle /*function*/, const Kernel & /*kernel*/) const {}
    // What to tell the vendor's occupancy calculation of a CTA's shared memory.
    virtual size_t counted_shared_bytes(size_t bytes) const { return bytes; }
    virtual vendor::Result enqueue(const Launch &launch) const = 0;

    vendor::Handle module_of(const Kernel &kernel);
    void check_owner(vendor::Handle stream) const;
    template <class Enqueue>
    void finish(vendor::Handle stream, Enqueue enqueue) const;

    const VendorLibrary &library_;
    int index_;
    GpuProperties properties_;
    std::mutex modules_mutex_;
    std::map<const void *, vendor::Handle> modules_;  // by image, which many kernels may share
};

}  // namespace halation::internal
