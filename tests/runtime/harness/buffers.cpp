#include "tests/runtime/harness/buffers.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <stdexcept>

#include "tests/reference/numbers.h"

namespace halation::tests {
namespace {

using namespace support;

constexpr int64_t kPoolStarts = 1 << 16, kLongestRow = 1024;

// Without the numbers that are subnormal in f16: chips differ on those, so they have tests of their own.
const Bytes &pool_of(int32_t type) {
    static const auto pools = [] {
        std::array<Bytes, HALATION_F8_E5M2 + 1> made;
        std::mt19937 random(1);
        std::normal_distribution<double> normal;
        for (int32_t each = HALATION_BF16; each <= HALATION_F8_E5M2; each++) {
            Bytes &pool = made.at(each);
            pool.resize((kPoolStarts + kLongestRow) * element_bytes(each));
            for (size_t at = 0; at < pool.size(); at += element_bytes(each)) do
                    reference::store(&pool[at], each, normal(random));
                while (is_subnormal_in_f16(reference::load(&pool[at], each)));
        }
        return made;
    }();
    return pools.at(type);
}

// Sanitizers cannot see into generated CPU kernels, so on the host an overrun meets a page that faults.
std::shared_ptr<unsigned char> allocate(const Target &target, size_t bytes) {
    if (!target.device().is_host()) {
        const auto memory = std::make_shared<DeviceMemory>(target, bytes);
        return {memory, memory->data()};
    }
    const size_t page = sysconf(_SC_PAGESIZE), used = (bytes + 15) / 16 * 16,
                 inner = (used + page - 1) / page * page;
    void *mapping = mmap(nullptr, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    unsigned char *start = static_cast<unsigned char *>(mapping) + page;
    std::shared_ptr<unsigned char> memory(start + inner - used,
                                          [=](unsigned char *) { munmap(mapping, inner + 2 * page); });
    if (mprotect(start, inner, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
    return memory;
}

}  // namespace

bool is_subnormal_in_f16(double x) { return x != 0 && std::abs(x) < 0x1p-14; }

uint64_t mix(std::initializer_list<int64_t> parts) {
    uint64_t hash = 0;
    for (const int64_t part : parts) {
        hash = (hash + static_cast<uint64_t>(part) + 1) * 0x9e3779b97f4a7c15U;
        hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9U;
        hash ^= hash >> 32;
    }
    return hash;
}

double uniform(uint64_t key) { return static_cast<double>(key >> 11) * 0x1p-53; }

void fill_normal(void *elements, int32_t type, int64_t count, uint64_t key) {
    const int64_t bytes = element_bytes(type);
    for (int64_t done = 0; done < count; done += kLongestRow, key = mix({static_cast<int64_t>(key)}))
        std::memcpy(static_cast<char *>(elements) + done * bytes, &pool_of(type)[key % kPoolStarts * bytes],
                    std::min(count - done, kLongestRow) * bytes);
}

halation_tensor Buffers::make(int32_t type, const Shape &shape, Spacing spacing) {
    halation_tensor tensor = packed(nullptr, type, shape);
    if (element_count(shape) == 0) return tensor;
    const int64_t bytes = element_bytes(type);
    const int64_t gap = spacing == Spacing::padded ? 16 / bytes : spacing == Spacing::unaligned ? 1 : 0;
    std::vector<int> order(shape.size());  // innermost first
    std::iota(order.rbegin(), order.rend(), 0);
    if (spacing == Spacing::transposed && order.size() > 2)
        std::iter_swap(order.rbegin(), order.rbegin() + 1);

    int64_t first = gap, last = gap, stride = 1;
    for (const int n : order) {
        tensor.strides[n] = stride;
        last += (shape[n] - 1) * stride;
        stride = stride * shape[n] + gap;
    }
    if (spacing == Spacing::reversed && shape.size() > 1) {
        first += (shape[0] - 1) * tensor.strides[0];
        tensor.strides[0] *= -1;
    }
    Bytes &block = blocks.emplace_back((last + 1 + gap) * bytes, type == HALATION_F8_E4M3FNUZ ? 0x80 : 0xff);
    tensor.data = &block[first * bytes];
    return tensor;
}

halation_tensor Buffers::indices(const Numbers &values, int32_t type) {
    const halation_tensor tensor = make(type, {static_cast<int64_t>(values.size())});
    auto *element = static_cast<char *>(tensor.data);
    for (const int64_t value : values) {
        std::memcpy(element, &value, element_bytes(type));  // little-endian
        element += element_bytes(type);
    }
    return tensor;
}

halation_tensor Buffers::floats(const std::vector<double> &values, int32_t type) {
    const halation_tensor tensor = make(type, {static_cast<int64_t>(values.size())});
    for (size_t n = 0; n < values.size(); n++)
        reference::store(static_cast<char *>(tensor.data) + n * element_bytes(type), type, values[n]);
    return tensor;
}

Buffers::Place Buffers::find(const void *address) const {
    for (size_t n = 0; n < blocks.size(); n++) {
        const uintptr_t offset =
            reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(blocks[n].data());
        if (offset < blocks[n].size()) return {n, static_cast<ptrdiff_t>(offset)};
    }
    throw std::logic_error("the address is in none of the test's buffers");
}

Mirror::Mirror(Target target, const Buffers &host) : target_(std::move(target)), host_(&host) {
    for (const Bytes &block : host.blocks) memory_.push_back(allocate(target_, block.size()));
    downloaded_ = host.blocks;
    upload(host);
}

halation_tensor Mirror::place(halation_tensor tensor) const {
    if (tensor.data == nullptr) return tensor;
    const Buffers::Place found = host_->find(tensor.data);
    tensor.data = memory_[found.block].get() + found.offset;
    return tensor;
}

void Mirror::upload(const Buffers &host) {
    host_ = &host;
    for (size_t n = 0; n < memory_.size(); n++) {
        const Bytes &block = host.blocks.at(n);
        if (block.size() != downloaded_[n].size()) throw std::logic_error("the buffers differ in size");
        target_.device().upload(memory_[n].get(), block.data(), block.size(), nullptr);
    }
}

void Mirror::download(void *stream) {
    target_.device().synchronize(stream);
    for (size_t n = 0; n < memory_.size(); n++)
        target_.device().download(downloaded_[n].data(), memory_[n].get(), downloaded_[n].size(), stream);
}

unsigned char *Mirror::downloaded(const void *address) {
    const Buffers::Place found = host_->find(address);
    return downloaded_[found.block].data() + found.offset;
}

std::string Mirror::difference() const {
    for (size_t n = 0; n < memory_.size(); n++) {
        const Bytes &want = host_->blocks[n], &got = downloaded_[n];
        if (want == got) continue;
        const auto [at, other] = std::mismatch(want.begin(), want.end(), got.begin());
        return text("byte ", at - want.begin(), " of buffer ", n, " (", want.size(), " bytes) is ",
                    int{*other}, ", not ", int{*at});
    }
    return "";
}

}  // namespace halation::tests
