#include <algorithm>
#include <array>

#include "bench/ceilings/ceilings.h"
#include "bench/ceilings/gpu_kernels.h"
#include "runtime/error.h"

namespace halation::ceilings {
namespace {

const unsigned char *image_for(const std::string &architecture) {
    const unsigned char *image = gpu_image(architecture);
    if (image == nullptr)
        internal::fail(HALATION_UNSUPPORTED, "this build has no ceilings for ", architecture);
    return image;
}

}  // namespace

GpuCeilings::GpuCeilings(const support::GpuApi &api, const std::string &architecture, int processors)
    : api_(api),
      processors_(processors),
      module_(api.load_module(image_for(architecture))),
      read_by_4_(api.find_kernel(module_, "read_by_4")),
      read_by_8_(api.find_kernel(module_, "read_by_8")),
      multiply_(api.find_kernel(module_, "multiply")) {}

void GpuCeilings::enqueue_read(const void *data, size_t bytes, int shape, void *stream) const {
    // A thread has 4 or 8 loads in flight. A block takes one tile, or stays and strides over many.
    const bool by_8 = shape % 2 == 1, persistent = shape >= 2;
    unsigned long long words = bytes / 16;
    const unsigned long long tile = (by_8 ? 8ULL : 4ULL) * kThreads;
    auto blocks = static_cast<unsigned>(std::max((words + tile - 1) / tile, 1ULL));
    if (persistent) blocks = std::min(blocks, processors_ * (by_8 ? 4 : 8));
    std::array<void *, 3> arguments{&data, &words, &blocks};
    api_.launch(by_8 ? read_by_8_ : read_by_4_, blocks, kThreads, arguments.data(), stream);
}

double GpuCeilings::enqueue_multiply(void *stream) const {
    int rounds = 256;  // about half a millisecond on an H100
    const unsigned blocks = 2 * processors_;
    void *argument = &rounds;
    api_.launch(multiply_, blocks, kThreads, &argument, stream);
    return static_cast<double>(blocks) * kThreads * rounds * kFlopsPerRound;
}

}  // namespace halation::ceilings
