// The calls of CUDA's or HIP's driver that an engine would make itself: streams, graphs, events and
// launches. The driver is opened at run time. Methods throw a Failure.
#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace halation::support {

class GpuApi {
public:
    using Handle = std::shared_ptr<void>;

    // Makes the device current on this thread. `type` is HALATION_DEVICE_CUDA or HALATION_DEVICE_HIP.
    GpuApi(int32_t type, int32_t index);

    // It does not wait for the default stream.
    Handle make_stream() const;
    void synchronize(void *stream) const;
    void copy(void *to, const void *from, size_t bytes, void *stream) const;

    // The graph of the work that `enqueue` puts on the stream. Capture fails if that work allocates
    // or synchronizes.
    Handle capture(void *stream, const std::function<void()> &enqueue) const;
    void replay(const Handle &graph, void *stream) const;

    Handle record_event(void *stream) const;
    double seconds_between(const Handle &start, const Handle &end) const;

    Handle load_module(const void *image) const;
    void *find_kernel(const Handle &module, const char *name) const;
    void launch(void *kernel, unsigned blocks, unsigned threads, void **arguments, void *stream) const;

private:
    struct Names {
        const char *cuda, *hip;
    };
    template <class... Arguments>
    int attempt(Names names, Arguments... arguments) const;
    template <class... Arguments>
    void call(Names names, Arguments... arguments) const;
    Handle owned(void *object, Names destroy) const;
    void *symbol(const char *name) const;

    bool is_cuda_;
    void *library_;
};

}  // namespace halation::support
