// The ceilings for bench/peers, which loads them with ctypes. A failure gives a negative result.
#include <cstdio>
#include <exception>

#include "bench/ceilings/ceilings.h"
#include "halation/halation.h"

namespace {

using halation::ceilings::GpuCeilings;

template <class Work>
double reporting_failure(Work work) {
    try {
        return work();
    } catch (const std::exception &error) {
        std::fprintf(stderr, "ceilings: %s\n", error.what());
        return -1;
    }
}

}  // namespace

extern "C" {

HALATION_API double halation_ceiling_cpu_read_seconds(const void *data, size_t bytes, int threads) {
    return reporting_failure([&] { return halation::ceilings::cpu_read_seconds(data, bytes, threads); });
}

HALATION_API double halation_ceiling_cpu_peak_flops(const halation_device_info *cpu, int threads) {
    return reporting_failure([&] { return halation::ceilings::cpu_peak_flops(cpu->architecture, threads); });
}

// Returns the number of launch shapes. It serves one GPU, and its first call must not be captured.
HALATION_API double halation_ceiling_enqueue_read(const halation_context *context,
                                                  const halation_device_info *gpu, const void *data,
                                                  size_t bytes, int shape) {
    return reporting_failure([&] {
        // Never destroyed: the driver may be gone before static destructors run.
        static const auto *const ceilings = new GpuCeilings({context->device_type, context->device_index},
                                                            gpu->architecture, gpu->processors);
        ceilings->enqueue_read(data, bytes, shape, context->stream);
        return GpuCeilings::kReadShapes;
    });
}
}
