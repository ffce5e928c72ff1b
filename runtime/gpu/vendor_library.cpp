#include "runtime/gpu/vendor_library.h"

#include <dlfcn.h>
#include <pthread.h>

namespace halation::internal {
namespace {

// Changes only in a new child, which has one thread.
unsigned forks_so_far = 0;

unsigned watch_forks() {
    [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { forks_so_far++; });
    return forks_so_far;
}

}  // namespace

VendorLibrary::VendorLibrary(const char *name, std::initializer_list<const char *> files)
    : name_(name), fork_generation_(watch_forks()) {
    // A copy that the program has loaded already owns its streams and memory, so that one comes first.
    for (const int only_if_loaded : {RTLD_NOLOAD, 0}) {
        for (const char *file : files) {
            file_ = file;
            handle_ = dlopen(file, RTLD_NOW | RTLD_LOCAL | only_if_loaded);
            if (handle_ != nullptr) return;
        }
    }
    const char *reason = dlerror();  // NOLINT(concurrency-mt-unsafe): it is per thread in glibc and musl
    fail(HALATION_NO_DEVICE, "no ", name_, " device: its driver is not installed (",
         reason != nullptr ? reason : file_, ")");
}

void *VendorLibrary::address_of(const char *symbol) const {
    void *address = dlsym(handle_, symbol);
    if (address == nullptr)
        fail(HALATION_NO_DEVICE, "the ", name_, " driver is too old: ", file_, " has no ", symbol);
    return address;
}

void VendorLibrary::count_devices() {
    vendor::Result result = init(0);
    if (result == vendor::kSuccess) result = device_count(&devices_);
    if (result != vendor::kSuccess)
        fail(HALATION_NO_DEVICE, "no ", name_, " device: ", describe(result),
             result == vendor::kNotInitialized ? "; it cannot be used after fork() if the parent started it"
                                               : "");
}

void VendorLibrary::check_not_forked() const {
    if (fork_generation_ != forks_so_far)
        fail(HALATION_DEVICE_ERROR, name_, " cannot be used after fork(), because the parent process had ",
             "started it; fork before the first GPU call, or exec in the child");
}

}  // namespace halation::internal
