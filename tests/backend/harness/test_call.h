// The argument of the tests' kernels, and the loop that runs one.
#pragma once
#include <stdint.h>

namespace halation::tile::tests {

constexpr int kMostTensors = 24;

struct TestCall {
    struct Tensor {
        void *data;
        int64_t stride[2];
        int32_t extent[2];
    } tensors[kMostTensors];
    int32_t steps;
};

#ifdef TILE_DEVICE
// The item runs twice, since the second must cope with what the first left in the rings.
template <class Program>
TILE_DEVICE void run_twice(const TestCall &call) {
    const struct {
    } item;
    Program::prepare(call);
    sync_cta();
    typename Program::Rings rings{};
    if (warp_index() < Program::kWarps) {
        Program::begin_consumer();
        for (int n = 0; n < 2; n++) Program::run(call, item, rings);
    } else {
        Program::begin_producer();
        for (int n = 0; n < 2; n++) Program::produce(call, item, rings, [](int) {});
    }
}
#endif

}  // namespace halation::tile::tests
