// Hands out pieces of memory in whole cache lines; with none, only adds up their sizes.
#pragma once
#include <cstddef>
#include <cstdint>

#include "runtime/abi/cpu_code.h"

namespace halation::internal {

class Carver {
public:
    explicit Carver(std::byte *memory) : memory_(memory) {}

    template <class Element>
    void take(Element *&piece, int64_t count) {
        piece = memory_ == nullptr ? nullptr : reinterpret_cast<Element *>(memory_ + used_);
        used_ += (count * sizeof(Element) + kLineBytes - 1) / kLineBytes * kLineBytes;
    }
    size_t used() const { return used_; }

private:
    std::byte *memory_;
    size_t used_ = 0;
};

}  // namespace halation::internal
