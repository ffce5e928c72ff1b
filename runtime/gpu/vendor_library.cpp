#include "runtime/gpu/vendor_library.h"

#include <dlfcn.h>
#include <pthread.h>

#include "runtime/error.h"

namespace halation::internal {
namespace {

// Changes only in a new child, which has one thread.
unsigned fork_generation = 0;

unsigned watch_forks() {
    [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { fork_generation++; });
    return fork_generation;
}

}  // namespace

VendorLibrary::VendorLibrary(const char *vendor, std::initializer_list<const char *> files)
    : vendor_(vendor) {
    // A copy that the program has loaded already owns its streams and memory, so that one comes first.
    for (const int only_if_loaded : {RTLD_NOLOAD, 0}) {
        for (const char *file : files) {
            handle_ = dlopen(file, RTLD_NOW | RTLD_LOCAL | only_if_loaded);
            file_ = file;
            if (handle_ != nullptr) return;
        }
    }
    const char *reason = dlerror();  // NOLINT(concurrency-mt-unsafe): it is per thread in glibc and musl
    fail(HALATION_NO_DEVICE, "no ", vendor_, " device: its driver is not installed (",
         reason != nullptr ? reason : file_.c_str(), ")");
}

void *VendorLibrary::find(const char *symbol) const { return dlsym(handle_, symbol); }

void *VendorLibrary::address_of(const char *symbol) const {
    void *address = find(symbol);
    if (address == nullptr)
        fail(HALATION_NO_DEVICE, "the ", vendor_, " driver is too old: ", file_, " has no ", symbol);
    return address;
}

ForkGuard::ForkGuard() : generation_(watch_forks()) {}

void ForkGuard::check(const char *vendor) const {
    if (generation_ != fork_generation)
        fail(HALATION_DEVICE_ERROR, vendor, " cannot be used after fork(), because the parent process had ",
             "started it; fork before the first GPU call, or exec in the child");
}

void check_device_index(const char *vendor, int index, int count) {
    if (index < 0 || index >= count)
        fail(HALATION_NO_DEVICE, "no ", vendor, " device ", index, ": this machine has ", count);
}

void refuse_foreign_stream(const char *vendor, int owner, int index) {
    fail(HALATION_INVALID_ARGUMENT, "stream belongs to ", vendor, " device ", owner,
         ", but the call is for device ", index);
}

void refuse_waiting_in_capture() {
    fail(HALATION_INVALID_ARGUMENT, "stream is being captured into a graph, so nothing can wait for it; ",
         "validate lengths and tables, and copy, outside the capture");
}

}  // namespace halation::internal
