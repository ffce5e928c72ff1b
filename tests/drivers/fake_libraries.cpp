// Stands in for both vendors' libraries, and refuses what they document as errors.
#include <cstdlib>
#include <cstring>

#include "runtime/gpu/cuda_api.h"
#include "runtime/gpu/hip_api.h"
#include "tests/drivers/fake_machine.h"

namespace halation::tests {

FakeMachine &fake_machine() {
    static FakeMachine machine;
    return machine;
}

namespace {

using namespace internal;
using vendor::Handle;
using vendor::kSuccess;
using vendor::Result;

constexpr Result kInvalidValue = 1, kInvalidContext = 201, kInvalidHandle = 400, kNotInCapture = 900;

FakeMachine &machine = fake_machine();
int contexts[FakeMachine::kDevices] = {0, 1};

template <class T, class Value>
Result give(T *result, Value value) {
    *result = value;
    return kSuccess;
}

bool is_special(Handle stream) { return uintptr_t(stream) <= vendor::kLastSpecialStream; }
int device_of(Handle stream) {
    return is_special(stream) ? machine.current.back() : static_cast<FakeStream *>(stream)->device;
}

// What a call that a capture cannot record must pass.
Result check_uncaptured() {
    if (machine.current.empty()) return kInvalidContext;
    return machine.capture_under_way && machine.capture_mode != vendor::kCaptureRelaxed ? kNotInCapture
                                                                                        : kSuccess;
}

Result record(const FakeLaunch &launch) {
    if (machine.current.empty()) return kInvalidContext;
    const int device = launch.function->module->device;
    if (device != machine.current.back() || device != device_of(const_cast<void *>(launch.stream)))
        return kInvalidHandle;
    machine.launches.push_back(launch);
    if (machine.on_launch) machine.on_launch(launch);
    return kSuccess;
}

// NOLINTBEGIN(performance-no-int-to-ptr): device addresses are integers
namespace common {

Result init(unsigned flags) { return flags == 0 ? kSuccess : kInvalidValue; }
Result device_count(int *count) { return give(count, FakeMachine::kDevices); }
Result load_module(Handle *module, const void *image) {
    if (const Result refusal = check_uncaptured()) return refusal;
    return give(module, &machine.modules.emplace_back(FakeModule{machine.current.back(), image}));
}
Result module_function(Handle *function, Handle module, const char *name) {
    if (const Result refusal = check_uncaptured()) return refusal;
    return give(function,
                &machine.functions.emplace_back(FakeFunction{static_cast<FakeModule *>(module), name}));
}
Result occupancy(int *ctas, Handle /*function*/, int /*threads*/, size_t /*shared_bytes*/) {
    return give(ctas, FakeMachine::kOccupancy);
}
Result capture_status(Handle stream, int *status) {
    return give(status, !is_special(stream) && static_cast<FakeStream *>(stream)->capturing ? 1 : 0);
}
Result exchange_capture_mode(int *mode) {
    std::swap(*mode, machine.capture_mode);
    return kSuccess;
}
Result synchronize(Handle /*stream*/) { return check_uncaptured(); }
Result allocate(uintptr_t *address, size_t bytes) {
    if (const Result refusal = check_uncaptured()) return refusal;
    if (bytes == 0) return kInvalidValue;
    if (bytes > FakeMachine::kMemoryBytes) return vendor::kOutOfMemory;
    return give(address, uintptr_t(std::aligned_alloc(256, (bytes + 255) / 256 * 256)));
}
Result release(uintptr_t address) {
    std::free(reinterpret_cast<void *>(address));
    return kSuccess;
}
Result upload(uintptr_t to, const void *from, size_t bytes, Handle /*stream*/) {
    std::memcpy(reinterpret_cast<void *>(to), from, bytes);
    return kSuccess;
}
Result download(void *to, uintptr_t from, size_t bytes, Handle /*stream*/) {
    std::memcpy(to, reinterpret_cast<void *>(from), bytes);
    return kSuccess;
}

}  // namespace common
// NOLINTEND(performance-no-int-to-ptr)

namespace nvidia {

Result error_name(Result /*error*/, const char **name) { return give(name, "CUDA_ERROR_FAKE"); }
Result error_string(Result /*error*/, const char **meaning) { return give(meaning, "the stand-in refused"); }
Result driver_version(int *version) { return give(version, machine.driver_version); }
Result device(int *handle, int index) { return give(handle, index); }
Result device_name(char *name, int room, int /*device*/) {
    std::strncpy(name, "Fake card", size_t(room));
    return kSuccess;
}
Result device_attribute(int *value, int which, int device) {
    switch (which) {
        case cuda::kCapabilityMajor:
            return give(value, std::stoi(machine.architecture_of(device)) / 10);
        case cuda::kCapabilityMinor:
            return give(value, std::stoi(machine.architecture_of(device)) % 10);
        case cuda::kProcessorCount:
            return give(value, FakeMachine::kProcessors);
        case cuda::kSharedBytesPerCta:
            return give(value, FakeMachine::kSharedBytes);
        case cuda::kL2Bytes:
            return give(value, FakeMachine::kL2Bytes);
        default:
            return kInvalidValue;
    }
}
Result retain_primary_context(Handle *context, int device) {
    machine.contexts_made++;
    return give(context, &contexts[device]);
}
Result current_context(Handle *context) {
    return give(context, machine.current.empty() ? nullptr : &contexts[machine.current.back()]);
}
Result push_context(Handle context) {
    machine.current.push_back(*static_cast<int *>(context));
    machine.device_changes++;
    return kSuccess;
}
Result pop_context(Handle *context) {
    current_context(context);
    machine.current.pop_back();
    return kSuccess;
}
Result current_device(int *device) { return give(device, machine.current.back()); }
Result stream_context(Handle stream, Handle *context) { return give(context, &contexts[device_of(stream)]); }
Result set_function_attribute(Handle handle, int which, int value) {
    auto &function = *static_cast<FakeFunction *>(handle);
    if (which == cuda::kPreferredCarveOut) return give(&function.carve_out, value);
    if (which != cuda::kMaxDynamicSharedBytes || value > FakeMachine::kSharedBytes) return kInvalidValue;
    return give(&function.shared_bytes_allowed, value);
}
Result launch(const cuda::LaunchConfig *config, Handle handle, void **parameters, void **extra) {
    const auto *function = static_cast<FakeFunction *>(handle);
    if (int(config->shared_bytes) > function->shared_bytes_allowed || extra != nullptr ||
        config->grid[1] * config->grid[2] * config->cta[1] * config->cta[2] != 1)
        return kInvalidValue;
    const bool overlaps = config->attribute_count == 1 && config->attributes->value[0] == 1 &&
                          config->attributes->id == cuda::kProgrammaticStreamSerialization;
    return record({function, config->grid[0], config->cta[0], config->shared_bytes, config->stream,
                   *parameters, overlaps});
}
Result encode_map(void * /*map*/, int type, uint32_t rank, void *data, const uint64_t *extents,
                  const uint64_t *strides, const uint32_t *box, const uint32_t *steps, int interleave,
                  int swizzle, int /*promotion*/, int fill) {
    if (machine.current.empty()) return kInvalidContext;
    std::vector<uint64_t> &all = machine.encoded = {uint64_t(type), uintptr_t(data)};
    all.insert(all.end(), extents, extents + rank);
    all.insert(all.end(), strides, strides + rank - 1);
    all.insert(all.end(), box, box + rank);
    all.insert(all.end(), steps, steps + rank);
    all.insert(all.end(), {uint64_t(interleave), uint64_t(swizzle), uint64_t(fill)});
    return kSuccess;
}

}  // namespace nvidia

namespace amd {

const char *error_name(Result /*error*/) { return "hipErrorFake"; }
Result device_properties(hip::DeviceProperties *properties, int device) {
    *properties = {};
    std::string("Fake card").copy(properties->name, sizeof properties->name);
    machine.architecture_of(device).copy(properties->architecture, sizeof properties->architecture);
    properties->processors = FakeMachine::kProcessors;
    properties->shared_bytes_per_cta = FakeMachine::kSharedBytes;
    properties->l2_bytes = FakeMachine::kL2Bytes;
    return kSuccess;
}
Result current_device(int *device) { return give(device, machine.current.back()); }
Result set_device(int device) {
    machine.device_changes++;
    return give(&machine.current.back(), device);
}
int stream_device(Handle stream) { return device_of(stream); }
Result launch(Handle function, unsigned ctas, unsigned ctas_y, unsigned ctas_z, unsigned threads,
              unsigned threads_y, unsigned threads_z, unsigned shared_bytes, Handle stream, void **parameters,
              void **extra) {
    if (ctas_y * ctas_z * threads_y * threads_z != 1 || extra != nullptr) return kInvalidValue;
    return record(
        {static_cast<FakeFunction *>(function), ctas, threads, shared_bytes, stream, *parameters, false});
}

}  // namespace amd
}  // namespace

// Exports each function under the vendor's symbol. The compiler checks its type against our declaration.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define EXPORT(function, symbol, Type)                                           \
    extern "C" vendor::Pointer<Type> resolve_##symbol() { return function; }     \
    extern "C" __attribute__((visibility("default"), ifunc("resolve_" #symbol))) \
    std::remove_pointer_t<vendor::Pointer<Type>>                                 \
        symbol;
#define EXPORT_COMMON(name, cuda_symbol, hip_symbol, Type) \
    EXPORT(common::name, cuda_symbol, Type) EXPORT(common::name, hip_symbol, Type)
#define EXPORT_CUDA(name, symbol, Type) EXPORT(nvidia::name, symbol, Type)
#define EXPORT_HIP(name, symbol, Type) EXPORT(amd::name, symbol, Type)
// NOLINTEND(bugprone-macro-parentheses)
using cuda::LaunchConfig;
using hip::DeviceProperties;
HALATION_STARTING_FUNCTIONS(EXPORT_COMMON)
HALATION_WORKING_FUNCTIONS(EXPORT_COMMON)
HALATION_CUDA_FUNCTIONS(EXPORT_CUDA)
HALATION_HIP_ERROR_FUNCTIONS(EXPORT_HIP)
HALATION_HIP_FUNCTIONS(EXPORT_HIP)

}  // namespace halation::tests
