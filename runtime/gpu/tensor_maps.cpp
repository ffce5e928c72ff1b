#include "runtime/gpu/tensor_maps.h"

#include <numeric>

#include "runtime/gpu/partition.h"
#include "runtime/validation/argument.h"

namespace halation::internal {
namespace {

// A box spans `rows` of dimension 1 and `layers` of dimension 2. False if the engine cannot describe the
// tensor, or could never use it.
template <int Rank>
bool map_tensor(GpuDriver &driver, TensorMap &map, const View<Rank> &view, int32_t type, int32_t rows,
                int32_t layers = 1) {
    if (view.extent[1] < rows || view.extent[2] < layers) return false;
    const int64_t element = element_bytes(type);
    TensorMapShape shape{view.data,
                         5,
                         {1, 1, 1, 1, 1},
                         {16, 16, 16, 16, 16},
                         {static_cast<uint32_t>(128 / element), static_cast<uint32_t>(rows),
                          static_cast<uint32_t>(layers), 1, 1}};
    for (int n = 0; n < Rank; n++) {
        const int64_t stride = n == 0 ? element : view.extent[n] > 1 ? view.stride[n] * element : 16;
        if (view.extent[n] < 1 || stride <= 0 || stride >= int64_t{1} << 40) return false;
        shape.extent[n] = view.extent[n];
        shape.stride_bytes[n] = stride;
    }
    driver.encode(map, shape);
    return true;
}

// Each box is an instruction, so they are as tall as the pages allow.
void map_cache(AttentionLaunch &launch, const Kernel &kernel, GpuDriver &driver) {
    const int least = gpu_code_of(kernel).box_rows;
    int rows = launch.paged != 0 ? std::gcd(launch.page_size.value, kernel.key_block) : kernel.key_block;
    // With such pages few blocks would be boxes, and a kernel that has no maps gathers with more warps.
    if (rows % least != 0 && launch.page_size < 2 * kernel.key_block) return;
    if (rows % least != 0 || rows > launch.k.extent[1]) rows = least;
    if (!map_tensor(driver, launch.k_map, launch.k, launch.k_format.type, rows) ||
        !map_tensor(driver, launch.v_map, launch.v, launch.v_format.type, rows))
        return;
    for (int row = 0; row < kernel.key_block; row += rows) launch.box_starts |= 1U << row / least;
}

// A tile is a box if it has whole groups of heads, or lies within one.
void map_queries(AttentionLaunch &launch, const Kernel &kernel, GpuDriver &driver) {
    const int32_t heads = std::min(launch.group.value, kernel.rows), tokens = kernel.rows / heads;
    if (std::max(launch.group.value, kernel.rows) % heads != 0 ||
        !map_tensor(driver, launch.q_map, launch.q, launch.query_type, heads, tokens))
        return;
    launch.q_box[0] = heads;
    launch.q_box[1] = tokens;
    launch.q_box[2] = 1;
}

}  // namespace

void map_operands(AttentionLaunch &launch, const Kernel &kernel, GpuDriver &driver) {
    launch.box_starts = 0;
    std::fill(std::begin(launch.q_box), std::end(launch.q_box), 0);
    if (gpu_code_of(kernel).box_rows > 0) map_cache(launch, kernel, driver);
    if (gpu_code_of(kernel).maps_queries) map_queries(launch, kernel, driver);
}

}  // namespace halation::internal
