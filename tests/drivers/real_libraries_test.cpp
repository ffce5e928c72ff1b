// The drivers against whichever vendor libraries this machine really has.
#include <dlfcn.h>

#include <filesystem>

#include "runtime/gpu/driver.h"
#include "runtime/gpu/hip_api.h"
#include "tests/drivers/expect_failure.h"

namespace halation::tests {
namespace {

using namespace internal;

void *real_hip() {
    for (const char *file :
         {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "/opt/rocm/lib/libamdhip64.so"})
        if (void *library = dlopen(file, RTLD_NOW)) return library;
    return nullptr;
}

TEST(RealLibraries, NoCudaCardIsAClearStatus) {
    if (std::filesystem::exists("/dev/nvidiactl") || cuda_device_count() > 0)
        GTEST_SKIP() << "this machine has a CUDA card";
    expect_failure(HALATION_NO_DEVICE, "no CUDA device", [] { open_cuda_driver(0); });
}

TEST(RealLibraries, HipWithoutACardIsAClearStatus) {
    if (real_hip() == nullptr) GTEST_SKIP() << "libamdhip64 is not installed";
    if (std::filesystem::exists("/dev/kfd")) GTEST_SKIP() << "this machine has an AMD card";
    expect_failure(HALATION_NO_DEVICE, "no HIP device: hipError", [] { open_hip_driver(0); });
}

TEST(RealLibraries, HipHasEveryFunctionThatWeCall) {
    void *library = real_hip();
    if (library == nullptr) GTEST_SKIP() << "libamdhip64 is not installed";
    int version = 0;
    reinterpret_cast<int (*)(int *)>(dlsym(library, "hipRuntimeGetVersion"))(&version);
    if (version < 60000000) GTEST_SKIP() << "libamdhip64 is older than ROCm 6";
#define EXPECT_EXPORTED(name, symbol, Type) EXPECT_NE(dlsym(library, #symbol), nullptr) << #symbol;
#define EXPECT_COMMON_EXPORTED(name, cuda_symbol, hip_symbol, Type) EXPECT_EXPORTED(name, hip_symbol, Type)
    HALATION_WORKING_FUNCTIONS(EXPECT_COMMON_EXPORTED)
    HALATION_HIP_FUNCTIONS(EXPECT_EXPORTED)
}

}  // namespace
}  // namespace halation::tests
