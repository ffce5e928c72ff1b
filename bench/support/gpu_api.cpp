#include "bench/support/gpu_api.h"

#include <dlfcn.h>

#include <vector>

#include "runtime/error.h"

namespace halation::support {
namespace {

using internal::fail;

// The two drivers agree on these values.
constexpr unsigned kNonBlockingStream = 1;
constexpr int kGlobalCapture = 0;

void *open_driver(bool is_cuda) {
    const auto names = is_cuda ? std::vector<const char *>{"libcuda.so.1"}
                               : std::vector<const char *>{"libamdhip64.so.7", "libamdhip64.so.6",
                                                           "libamdhip64.so.5", "libamdhip64.so"};
    // The copy that the library has already opened comes first: streams belong to one copy.
    for (const int mode : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW})
        for (const char *name : names)
            if (void *library = dlopen(name, mode)) return library;
    fail(HALATION_NO_DEVICE, "cannot open ", names.back());
}

}  // namespace

void *GpuApi::symbol(const char *name) const {
    void *address = dlsym(library_, name);
    if (address == nullptr) fail(HALATION_DEVICE_ERROR, "the GPU driver lacks ", name);
    return address;
}

template <class... Arguments>
int GpuApi::attempt(Names names, Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(symbol(is_cuda_ ? names.cuda : names.hip))(arguments...);
}

template <class... Arguments>
void GpuApi::call(Names names, Arguments... arguments) const {
    const int status = attempt(names, arguments...);
    if (status == 0) return;
    const char *cause = nullptr;
    if (is_cuda_)
        attempt({"cuGetErrorString", ""}, status, &cause);
    else
        cause = reinterpret_cast<const char *(*)(int)>(symbol("hipGetErrorString"))(status);
    fail(HALATION_DEVICE_ERROR, is_cuda_ ? names.cuda : names.hip, ": ", cause != nullptr ? cause : "error",
         " (", status, ")");
}

GpuApi::Handle GpuApi::owned(void *object, Names destroy) const {
    return {object, reinterpret_cast<int (*)(void *)>(symbol(is_cuda_ ? destroy.cuda : destroy.hip))};
}

GpuApi::GpuApi(int32_t type, int32_t index)
    : is_cuda_(type == HALATION_DEVICE_CUDA), library_(open_driver(is_cuda_)) {
    call({"cuInit", "hipInit"}, 0U);
    if (!is_cuda_) {
        call({"", "hipSetDevice"}, index);
        return;
    }
    int device = 0;
    void *context = nullptr;
    call({"cuDeviceGet", ""}, &device, index);
    call({"cuDevicePrimaryCtxRetain", ""}, &context, device);
    call({"cuCtxSetCurrent", ""}, context);
}

GpuApi::Handle GpuApi::make_stream() const {
    void *stream = nullptr;
    call({"cuStreamCreate", "hipStreamCreateWithFlags"}, &stream, kNonBlockingStream);
    return owned(stream, {"cuStreamDestroy_v2", "hipStreamDestroy"});
}

void GpuApi::synchronize(void *stream) const {
    call({"cuStreamSynchronize", "hipStreamSynchronize"}, stream);
}

void GpuApi::copy(void *to, const void *from, size_t bytes, void *stream) const {
    call({"cuMemcpyDtoDAsync_v2", "hipMemcpyDtoDAsync"}, to, from, bytes, stream);
}

GpuApi::Handle GpuApi::capture(void *stream, const std::function<void()> &enqueue) const {
    constexpr Names kEnd{"cuStreamEndCapture", "hipStreamEndCapture"};
    constexpr Names kDestroy{"cuGraphDestroy", "hipGraphDestroy"};
    void *graph = nullptr;
    call({"cuStreamBeginCapture_v2", "hipStreamBeginCapture"}, stream, kGlobalCapture);
    try {
        enqueue();
    } catch (...) {
        if (attempt(kEnd, stream, &graph) == 0) attempt(kDestroy, graph);
        throw;
    }
    call(kEnd, stream, &graph);
    const Handle draft = owned(graph, kDestroy);
    void *executable = nullptr;
    call({"cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags"}, &executable, graph, 0ULL);
    return owned(executable, {"cuGraphExecDestroy", "hipGraphExecDestroy"});
}

void GpuApi::replay(const Handle &graph, void *stream) const {
    call({"cuGraphLaunch", "hipGraphLaunch"}, graph.get(), stream);
}

GpuApi::Handle GpuApi::record_event(void *stream) const {
    void *event = nullptr;
    call({"cuEventCreate", "hipEventCreateWithFlags"}, &event, 0U);
    Handle handle = owned(event, {"cuEventDestroy_v2", "hipEventDestroy"});
    call({"cuEventRecord", "hipEventRecord"}, event, stream);
    return handle;
}

double GpuApi::seconds_between(const Handle &start, const Handle &end) const {
    float milliseconds = 0;
    call({"cuEventElapsedTime", "hipEventElapsedTime"}, &milliseconds, start.get(), end.get());
    return milliseconds * 1e-3;
}

GpuApi::Handle GpuApi::load_module(const void *image) const {
    void *module = nullptr;
    call({"cuModuleLoadData", "hipModuleLoadData"}, &module, image);
    return owned(module, {"cuModuleUnload", "hipModuleUnload"});
}

void *GpuApi::find_kernel(const Handle &module, const char *name) const {
    void *kernel = nullptr;
    call({"cuModuleGetFunction", "hipModuleGetFunction"}, &kernel, module.get(), name);
    return kernel;
}

void GpuApi::launch(void *kernel, unsigned blocks, unsigned threads, void **arguments, void *stream) const {
    call({"cuLaunchKernel", "hipModuleLaunchKernel"}, kernel, blocks, 1U, 1U, threads, 1U, 1U, 0U, stream,
         arguments, static_cast<void **>(nullptr));
}

}  // namespace halation::support
