#include "runtime/gpu/vendor_driver.h"

#include <algorithm>

namespace halation::internal {
namespace {

const GpuKernelCode &code_of(const Kernel &kernel) {
    return *static_cast<const GpuKernelCode *>(kernel.code);
}

}  // namespace

VendorDriver::Current::Current(const VendorDriver &driver) : driver_(driver) {
    driver.library_.check_not_forked();
    previous_ = driver.enter();
}

VendorDriver::Current::~Current() {
    if (previous_ != kWasCurrent) driver_.leave(previous_);
}

VendorDriver::RelaxedCapture::RelaxedCapture(const VendorLibrary &library) : library_(library) {
    library.check(library.exchange_capture_mode(&mode_), "change this thread's capture mode");
}

VendorDriver::RelaxedCapture::~RelaxedCapture() { library_.exchange_capture_mode(&mode_); }

VendorDriver::VendorDriver(const VendorLibrary &library, int index) : library_(library), index_(index) {
    library.expect_present(index);
}

vendor::Handle VendorDriver::module_of(const Kernel &kernel) {
    const unsigned char *image = code_of(kernel).image;
    if (image == nullptr) fail(HALATION_INTERNAL_ERROR, "kernel ", kernel.name, " has no device code");
    const std::lock_guard<std::mutex> lock(modules_mutex_);
    if (const auto found = modules_.find(image); found != modules_.end()) return found->second;
    vendor::Handle module = nullptr;
    library_.check(library_.load_module(&module, image), "load the code of ", kernel.name);
    return modules_[image] = module;
}

LoadedKernel VendorDriver::load(const Kernel &kernel) {
    const Current current(*this);
    const RelaxedCapture relaxed(library_);
    const GpuKernelCode &code = code_of(kernel);
    LoadedKernel loaded;
    library_.check(library_.module_function(&loaded.function, module_of(kernel), kernel.name), "find ",
                   kernel.name);
    configure(loaded.function, kernel);
    library_.check(library_.occupancy(&loaded.resident_ctas, loaded.function, code.threads,
                                      counted_shared_bytes(size_t(code.shared_bytes))),
                   "compute the occupancy of ", kernel.name);
    return loaded;
}

void VendorDriver::launch(const Kernel &kernel, const LoadedKernel &loaded, int ctas, const void *arguments,
                          size_t /*argument_bytes*/, void *stream, bool early_start) {
    const Current current(*this);
    check_owner(stream);
    void *parameter = const_cast<void *>(arguments);
    library_.check(
        enqueue({kernel, code_of(kernel), loaded.function, stream, unsigned(ctas), &parameter, early_start}),
        "launch ", kernel.name);
}

void *VendorDriver::allocate(size_t bytes) {
    const Current current(*this);
    const RelaxedCapture relaxed(library_);
    uintptr_t address = 0;
    library_.check(library_.allocate(&address, std::max<size_t>(bytes, 1)), "allocate ", bytes, " bytes");
    return reinterpret_cast<void *>(address);  // NOLINT(performance-no-int-to-ptr)
}

void VendorDriver::release(void *memory) noexcept {
    if (memory == nullptr) return;
    try {
        const Current current(*this);
        const RelaxedCapture relaxed(library_);
        library_.release(uintptr_t(memory));
    } catch (const std::exception &) {
        // After a fork or the driver's shutdown there is nothing left to free.
    }
}

void VendorDriver::check_owner(vendor::Handle stream) const {
    if (uintptr_t(stream) <= vendor::kLastSpecialStream) return;
    if (const int owner = owner_of(stream); owner != index_)
        fail(HALATION_INVALID_ARGUMENT, "stream belongs to ", library_.name(), " device ", owner,
             ", but the call is for device ", index_);
}

// Adds work to a stream, and waits for all of it.
template <class Enqueue>
void VendorDriver::finish(vendor::Handle stream, Enqueue enqueue) const {
    const Current current(*this);
    check_owner(stream);
    int status = vendor::kNotCapturing;
    library_.check(library_.capture_status(stream, &status), "use the stream");
    if (status != vendor::kNotCapturing)
        fail(HALATION_INVALID_ARGUMENT, "stream is being captured into a graph, so nothing can wait for it; ",
             "validate lengths and tables, and copy, outside the capture");
    const RelaxedCapture relaxed(library_);
    enqueue();
    library_.check(library_.synchronize(stream), "finish the stream's work");
}

void VendorDriver::upload(void *to, const void *from, size_t bytes, void *stream) {
    finish(stream, [&] {
        if (bytes > 0)
            library_.check(library_.upload(uintptr_t(to), from, bytes, stream), "copy to the device");
    });
}

void VendorDriver::download(void *to, const void *from, size_t bytes, void *stream) {
    finish(stream, [&] {
        if (bytes > 0)
            library_.check(library_.download(to, uintptr_t(from), bytes, stream), "copy to the host");
    });
}

void VendorDriver::synchronize(void *stream) {
    finish(stream, [] {});
}

}  // namespace halation::internal
