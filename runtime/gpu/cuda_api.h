// What we call of CUDA's driver API, beyond vendor_api.h.
#pragma once
#include "runtime/gpu/vendor_api.h"

namespace halation::internal::cuda {

using vendor::Handle;
using vendor::Pointer;
using vendor::Result;

constexpr Result kNoBinaryForGpu = 209, kUnsupportedPtxVersion = 222;
constexpr int kProcessorCount = 16, kL2Bytes = 38, kCapabilityMajor = 75, kCapabilityMinor = 76,
              kSharedBytesPerCta = 97;
constexpr int kMaxDynamicSharedBytes = 8, kPreferredCarveOut = 9, kCarveOutAllShared = 100;
constexpr int kProgrammaticStreamSerialization = 6;
constexpr int kMapUint8 = 0, kMapUint16 = 1, kMapUint32 = 2;
constexpr int kMapNotInterleaved = 0, kMapSwizzle128 = 3, kMapPromote128 = 2, kMapFillZeros = 0;

struct LaunchAttribute {
    int id;
    alignas(8) int value[16];
};

struct LaunchConfig {
    unsigned grid[3], cta[3];
    unsigned shared_bytes;
    Handle stream;
    LaunchAttribute *attributes;
    unsigned attribute_count;
};

// Our name, the symbol, and the type.
#define HALATION_CUDA_FUNCTIONS(X)                                                                \
    X(error_name, cuGetErrorName, Result(Result, const char **))                                  \
    X(error_string, cuGetErrorString, Result(Result, const char **))                              \
    X(driver_version, cuDriverGetVersion, Result(int *))                                          \
    X(device, cuDeviceGet, Result(int *, int))                                                    \
    X(device_name, cuDeviceGetName, Result(char *, int, int))                                     \
    X(device_attribute, cuDeviceGetAttribute, Result(int *, int, int))                            \
    X(retain_primary_context, cuDevicePrimaryCtxRetain, Result(Handle *, int))                    \
    X(current_context, cuCtxGetCurrent, Result(Handle *))                                         \
    X(push_context, cuCtxPushCurrent_v2, Result(Handle))                                          \
    X(pop_context, cuCtxPopCurrent_v2, Result(Handle *))                                          \
    X(current_device, cuCtxGetDevice, Result(int *))                                              \
    X(stream_context, cuStreamGetCtx, Result(Handle, Handle *))                                   \
    X(set_function_attribute, cuFuncSetAttribute, Result(Handle, int, int))                       \
    X(launch, cuLaunchKernelEx, Result(const LaunchConfig *, Handle, void **, void **))           \
    X(encode_map, cuTensorMapEncodeTiled,                                                         \
      Result(void *, int, uint32_t, void *, const uint64_t *, const uint64_t *, const uint32_t *, \
             const uint32_t *, int, int, int, int))

struct Functions {
    HALATION_CUDA_FUNCTIONS(HALATION_DECLARE_FUNCTION)
};

}  // namespace halation::internal::cuda
