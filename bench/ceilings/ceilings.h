// The most that a device can do: a pure read, and its matrix or FMA peak. Throws a Failure.
#pragma once
#include <cstddef>
#include <string>

#include "bench/support/gpu_api.h"

namespace halation::ceilings {

// The median time in which `threads` threads read the memory, which is aligned to 16 bytes, once.
double cpu_read_seconds(const void *data, size_t bytes, int threads);

// With the widest multiply-add that kernels of this architecture, such as "avx2", may use on bf16 data.
double cpu_peak_flops(const std::string &architecture, int threads);

class GpuCeilings {
public:
    // No one launch shape reads fastest at every size and on every card, so callers time them all.
    static constexpr int kReadShapes = 4;

    GpuCeilings(const support::GpuApi &api, const std::string &architecture, int processors);

    // `data` is aligned to 16 bytes.
    void enqueue_read(const void *data, size_t bytes, int shape, void *stream) const;
    // Returns how many floating-point operations it will do.
    double enqueue_multiply(void *stream) const;

private:
    support::GpuApi api_;
    unsigned processors_;
    support::GpuApi::Handle module_;
    void *read_by_4_, *read_by_8_, *multiply_;
};

// Null if the build has none. The build generates this function.
const unsigned char *gpu_image(const std::string &architecture);

}  // namespace halation::ceilings
