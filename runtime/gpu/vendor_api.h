// The calls and constants that CUDA's driver API and HIP have in common. They are declared here so that
// building needs neither vendor's headers; tests compare them with those headers.
#pragma once
#include <cstddef>
#include <cstdint>

namespace halation::internal::vendor {

using Result = int;
using Handle = void *;  // a context, module, function or stream

constexpr Result kSuccess = 0, kOutOfMemory = 2, kNotInitialized = 3;
constexpr int kCaptureRelaxed = 2, kNotCapturing = 0;
// The null, legacy and per-thread streams belong to whichever device is current.
constexpr uintptr_t kLastSpecialStream = 2;

// Our name, CUDA's symbol, HIP's symbol, and the type.
#define HALATION_STARTING_FUNCTIONS(X)         \
    X(init, cuInit, hipInit, Result(unsigned)) \
    X(device_count, cuDeviceGetCount, hipGetDeviceCount, Result(int *))
#define HALATION_WORKING_FUNCTIONS(X)                                                                     \
    X(load_module, cuModuleLoadData, hipModuleLoadData, Result(Handle *, const void *))                   \
    X(module_function, cuModuleGetFunction, hipModuleGetFunction, Result(Handle *, Handle, const char *)) \
    X(occupancy, cuOccupancyMaxActiveBlocksPerMultiprocessor,                                             \
      hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, Result(int *, Handle, int, size_t))             \
    X(capture_status, cuStreamIsCapturing, hipStreamIsCapturing, Result(Handle, int *))                   \
    X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode,       \
      Result(int *))                                                                                      \
    X(synchronize, cuStreamSynchronize, hipStreamSynchronize, Result(Handle))                             \
    X(allocate, cuMemAlloc_v2, hipMalloc, Result(uintptr_t *, size_t))                                    \
    X(release, cuMemFree_v2, hipFree, Result(uintptr_t))                                                  \
    X(upload, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, Result(uintptr_t, const void *, size_t, Handle))  \
    X(download, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, Result(void *, uintptr_t, size_t, Handle))

template <class Function>
using Pointer = Function *;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations
#define HALATION_DECLARE_COMMON(name, cuda_symbol, hip_symbol, Type) Pointer<Type> name = nullptr;
#define HALATION_DECLARE_FUNCTION(name, symbol, Type) Pointer<Type> name = nullptr;
// NOLINTEND(bugprone-macro-parentheses)
#define HALATION_BIND_FUNCTION(name, symbol, Type) bind(name, #symbol);

struct Functions {
    HALATION_STARTING_FUNCTIONS(HALATION_DECLARE_COMMON)
    HALATION_WORKING_FUNCTIONS(HALATION_DECLARE_COMMON)
};

}  // namespace halation::internal::vendor
