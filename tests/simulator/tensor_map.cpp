#include "tests/simulator/tensor_map.h"

#include <algorithm>
#include <cstring>

#include "tests/simulator/fault.h"

namespace halation::simulator {
namespace {

constexpr uint32_t kEncoded = 0x4D415035;
constexpr int kRank = 5;

struct Encoding {
    uint32_t mark;
    int rank;
    const char *data;
    std::array<int64_t, kRank> extent, stride_bytes;
    std::array<int, kRank> box;
};
static_assert(sizeof(Encoding) <= sizeof(internal::TensorMap));

void require(bool condition, const char *rule) {
    if (!condition) fault("could not describe a tensor to the bulk copy engine: ", rule);
}

}  // namespace

void encode_tensor_map(internal::TensorMap &map, const internal::TensorMapShape &shape) {
    const uint64_t element_bytes = shape.stride_bytes[0];
    require(shape.rank >= 1 && shape.rank <= kRank, "its rank must be 1 to 5");
    require(uintptr_t(&map) % 64 == 0, "the map must lie at a multiple of 64 bytes");
    require(shape.data != nullptr && uintptr_t(shape.data) % 16 == 0,
            "it must start at a multiple of 16 bytes");
    require(element_bytes == 1 || element_bytes == 2 || element_bytes == 4,
            "elements must have 1, 2 or 4 bytes");
    require(shape.box[0] * element_bytes == 128, "a box must be 128 bytes wide");
    Encoding encoding{kEncoded, shape.rank, static_cast<const char *>(shape.data), {}, {}, {}};
    for (size_t d = 0; d < size_t(shape.rank); d++) {
        require(shape.extent[d] >= 1 && shape.extent[d] <= uint64_t{1} << 32, "extents must be 1 to 2^32");
        require(shape.box[d] >= 1 && shape.box[d] <= 256, "a box's sides must be 1 to 256");
        require(d == 0 || (shape.stride_bytes[d] % 16 == 0 && shape.stride_bytes[d] < uint64_t{1} << 40),
                "strides must be multiples of 16 bytes, below 2^40");
        encoding.extent[d] = int64_t(shape.extent[d]);
        encoding.stride_bytes[d] = int64_t(shape.stride_bytes[d]);
        encoding.box[d] = int(shape.box[d]);
    }
    map = {};
    std::memcpy(&map, &encoding, sizeof encoding);
}

void cut_box(std::vector<PendingCopy> &pieces, const void *map, uint32_t to,
             const std::array<int, 5> &corner) {
    Encoding tensor;
    std::memcpy(&tensor, map, sizeof tensor);
    if (uintptr_t(map) % 64 != 0 || tensor.mark != kEncoded || tensor.rank != kRank)
        fault("copies a box through a map that was not encoded with 5 dimensions");
    const int64_t first_byte = corner[0] * tensor.stride_bytes[0];
    if (to % 128 != 0 || first_byte % 16 != 0)
        fault("misaligned: copies a box from byte ", first_byte, " of a row to shared address ", to);
    const int64_t row_bytes = tensor.extent[0] * tensor.stride_bytes[0];
    const int rows = tensor.box[1] * tensor.box[2] * tensor.box[3] * tensor.box[4];
    for (int row = 0; row < rows; row++) {
        bool inside = true;
        int64_t offset = 0;
        for (int d = 1, rest = row; d < kRank; rest /= tensor.box[d++]) {
            const int64_t index = int64_t{corner[d]} + rest % tensor.box[d];
            inside = inside && index >= 0 && index < tensor.extent[d];
            if (inside) offset += index * tensor.stride_bytes[d];
        }
        for (int64_t byte = first_byte; byte < first_byte + 128; byte += 16, to += 16) {
            const auto present =
                uint16_t(inside && byte >= 0 ? std::clamp<int64_t>(row_bytes - byte, 0, 16) : 0);
            pieces.push_back(
                {present > 0 ? tensor.data + offset + byte : nullptr, to ^ (to >> 3 & 0x70), 16, present});
        }
    }
}

}  // namespace halation::simulator
