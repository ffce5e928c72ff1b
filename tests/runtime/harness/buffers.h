// Tensors on the host, and their mirror image on a device.
#pragma once
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "bench/support/target.h"
#include "bench/support/tensors.h"

namespace halation::tests {

using support::Shape;
using Bytes = std::vector<unsigned char>;
using Numbers = std::vector<int64_t>;

// How a tensor lies in its buffer.
enum class Spacing {
    packed,
    padded,      // gaps after every row and plane, in multiples of 16 bytes
    transposed,  // the outer two dimensions change places in memory
    unaligned,   // it starts one element in, and has odd gaps
    reversed,    // the outermost stride is negative
};

// Each tensor has a buffer of its own with no slack, so that an overrun leaves the buffer.
class Buffers {
public:
    Buffers() = default;
    Buffers(Buffers &&) = default;
    Buffers &operator=(Buffers &&) = default;

    // Its elements and its gaps hold NaN, or -1. An empty tensor has no data.
    halation_tensor make(int32_t type, const Shape &shape, Spacing spacing = Spacing::packed);
    halation_tensor indices(const Numbers &values, int32_t type = HALATION_I32);
    halation_tensor floats(const std::vector<double> &values, int32_t type = HALATION_F32);

    struct Place {
        size_t block;
        ptrdiff_t offset;
    };
    Place find(const void *address) const;

    std::vector<Bytes> blocks;
};

// Normal random numbers, rounded to the type. The same key gives the same numbers.
void fill_normal(void *elements, int32_t type, int64_t count, uint64_t key);
// In [0, 1).
double uniform(uint64_t key);
uint64_t mix(std::initializer_list<int64_t> parts);

bool is_subnormal_in_f16(double x);

class Mirror {
public:
    Mirror(support::Target target, const Buffers &host);

    // The same view of the device's copy.
    halation_tensor place(halation_tensor tensor) const;
    // Takes the contents of other buffers, which have the same sizes.
    void upload(const Buffers &host);
    // Waits for the stream.
    void download(void *stream);

    // In the last download: what lies at the place of a host address.
    unsigned char *downloaded(const void *address);
    // Empty if the last download equals the host's buffers.
    std::string difference() const;

private:
    support::Target target_;
    const Buffers *host_;
    std::vector<std::shared_ptr<unsigned char>> memory_;
    std::vector<Bytes> downloaded_;
};

}  // namespace halation::tests
