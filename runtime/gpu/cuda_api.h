// The part of CUDA's driver API that we call, declared here so that building needs no toolkit.
// A test compares all of it with cuda.h.
#pragma once
#include <cstddef>
#include <cstdint>

namespace halation::internal::cuda {

using Result = int;
using Handle = void *;               // a context, module, function or stream
using Address = unsigned long long;  // NOLINT(google-runtime-int): CUdeviceptr

constexpr Result kSuccess = 0, kOutOfMemory = 2, kNotInitialized = 3, kNoBinaryForGpu = 209,
                 kUnsupportedPtxVersion = 222;
constexpr int kProcessorCount = 16, kL2Bytes = 38, kCapabilityMajor = 75, kCapabilityMinor = 76,
              kSharedBytesPerBlock = 97;
constexpr int kMaxDynamicSharedBytes = 8, kPreferredCarveOut = 9, kCarveOutAllShared = 100;
constexpr int kProgrammaticStreamSerialization = 6;
constexpr int kCaptureRelaxed = 2, kNotCapturing = 0;
constexpr int kMapUint8 = 0, kMapUint16 = 1, kMapUint32 = 2;
constexpr int kMapNotInterleaved = 0, kMapSwizzle128 = 3, kMapPromote128 = 2, kMapFillZeros = 0;
// The null, legacy and per-thread streams belong to whichever context is current.
constexpr uintptr_t kLastSpecialStream = 2;

struct LaunchAttribute {
    int id;
    alignas(8) int value[16];
};

struct LaunchConfig {
    unsigned grid[3], block[3];
    unsigned shared_bytes;
    Handle stream;
    LaunchAttribute *attributes;
    unsigned attribute_count;
};

// Our name, the exported symbol, and the parameters.
#define HALATION_CUDA_FUNCTIONS(X)                                                          \
    X(init, cuInit, (unsigned))                                                             \
    X(error_name, cuGetErrorName, (Result, const char **))                                  \
    X(error_string, cuGetErrorString, (Result, const char **))                              \
    X(device_count, cuDeviceGetCount, (int *))                                              \
    X(device, cuDeviceGet, (int *, int))                                                    \
    X(device_name, cuDeviceGetName, (char *, int, int))                                     \
    X(device_attribute, cuDeviceGetAttribute, (int *, int, int))                            \
    X(retain_primary_context, cuDevicePrimaryCtxRetain, (Handle *, int))                    \
    X(current_context, cuCtxGetCurrent, (Handle *))                                         \
    X(push_context, cuCtxPushCurrent_v2, (Handle))                                          \
    X(pop_context, cuCtxPopCurrent_v2, (Handle *))                                          \
    X(current_device, cuCtxGetDevice, (int *))                                              \
    X(load_module, cuModuleLoadData, (Handle *, const void *))                              \
    X(module_function, cuModuleGetFunction, (Handle *, Handle, const char *))               \
    X(set_function_attribute, cuFuncSetAttribute, (Handle, int, int))                       \
    X(occupancy, cuOccupancyMaxActiveBlocksPerMultiprocessor, (int *, Handle, int, size_t)) \
    X(launch, cuLaunchKernelEx, (const LaunchConfig *, Handle, void **, void **))           \
    X(encode_map, cuTensorMapEncodeTiled,                                                   \
      (void *, int, uint32_t, void *, const uint64_t *, const uint64_t *, const uint32_t *, \
       const uint32_t *, int, int, int, int))                                               \
    X(stream_context, cuStreamGetCtx, (Handle, Handle *))                                   \
    X(stream_capture_status, cuStreamIsCapturing, (Handle, int *))                          \
    X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, (int *))                    \
    X(synchronize, cuStreamSynchronize, (Handle))                                           \
    X(allocate, cuMemAlloc_v2, (Address *, size_t))                                         \
    X(release, cuMemFree_v2, (Address))                                                     \
    X(upload, cuMemcpyHtoDAsync_v2, (Address, const void *, size_t, Handle))                \
    X(download, cuMemcpyDtoHAsync_v2, (void *, Address, size_t, Handle))

struct Functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declarator
#define HALATION_DECLARE(name, symbol, parameters) Result(*name) parameters = nullptr;
    HALATION_CUDA_FUNCTIONS(HALATION_DECLARE)
#undef HALATION_DECLARE
};

}  // namespace halation::internal::cuda
