#include "runtime/gpu/vendor_library.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>

#include "runtime/abi/kernel_table.h"

namespace halation::internal {
namespace {

// Changes only in a new child, which has one thread.
unsigned forks_so_far = 0;

unsigned watch_forks() {
    [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { forks_so_far++; });
    return forks_so_far;
}

}  // namespace

VendorLibrary::VendorLibrary(const char *name, std::string least_release,
                             std::initializer_list<const char *> files)
    : name_(name), least_release_(std::move(least_release)), fork_generation_(watch_forks()) {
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
        fail(HALATION_NO_DEVICE, "the ", name_, " driver is too old: ", file_, " has no ", symbol,
             "; this build needs ", least_release_);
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

void VendorLibrary::expect_present(int index) const {
    if (index < 0 || index >= devices_)
        fail(HALATION_NO_DEVICE, "no ", name_, " device ", index, ": this machine has ", devices_);
}

std::string VendorLibrary::built_target(int index, const std::vector<std::string> &targets) const {
    const auto is_built = [](const std::string &target) {
        const KernelTable built = built_in_kernels(), own = registered_kernels();
        const auto matches = [&](const Kernel *kernel) { return target == kernel->target; };
        return std::any_of(built.kernels, built.kernels + built.count, matches) ||
               std::any_of(own.kernels, own.kernels + own.count, matches);
    };
    const auto best = std::find_if(targets.begin(), targets.end(), is_built);
    if (best != targets.end()) return *best;
    const std::vector<OmittedKernel> omitted = omitted_kernels();
    const auto way = std::find_if(omitted.begin(), omitted.end(), [&](const OmittedKernel &one) {
        return targets.front() == one.kernel.target;
    });
    fail(HALATION_NO_DEVICE, name_, " device ", index, " needs ", targets.front(), " kernels, and ",
         way != omitted.end() ? text("this build has none; to build them, ", way->option)
                              : "Halation has none");
}

void VendorLibrary::check_not_forked() const {
    if (fork_generation_ != forks_so_far)
        fail(HALATION_DEVICE_ERROR, name_, " cannot be used after fork(), because the parent process had ",
             "started it; fork before the first GPU call, or exec in the child");
}

}  // namespace halation::internal
