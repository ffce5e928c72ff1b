// What the example kernels take: c = a b, or c = softmax(a).
#pragma once
#include <stdint.h>

#include "runtime/gpu/kernel_code.h"

namespace halation::tile::examples {

constexpr int kTile = 64;  // of the matmul's result, each way
constexpr int kSoftmaxRows = 4, kSoftmaxColumns = 512;

struct Matrix {
    void *data;
    int64_t stride[2];
};

struct ExampleCall {
    Matrix a, b, c;
    int32_t tiles_across, blocks;
};

struct ExampleItem {
    int32_t tile_x, first_y;
};

struct ExampleKernels {
    const char *architecture;
    internal::GpuKernelCode matmul, softmax;
};

}  // namespace halation::tile::examples
