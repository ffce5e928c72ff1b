// Reads a device's index tensors. On the host they are read in place, and nothing is allocated.
#pragma once
#include <cstdlib>
#include <vector>

#include "runtime/device.h"

namespace halation::internal {

class HostReader {
public:
    HostReader(Device &device, void *stream)
        : device_(device), stream_(stream), in_place_(device.is_host()) {}

    // Valid while this reader lives. Null stays null.
    template <class Entry>
    const Entry *read(const Entry *entries, int64_t count) {
        if (in_place_ || entries == nullptr || count == 0) return entries;
        const size_t bytes = count * sizeof(Entry);
        void *copy = copies_.emplace_back(bytes).data();
        device_.download(copy, entries, bytes, stream_);
        return static_cast<const Entry *>(copy);
    }

    Indices read(Indices indices, int64_t count) {
        return {read(indices.data, count * indices.words), indices.words};
    }

    // A view of 32-bit words, whose strides may have any sign.
    template <int Rank>
    View<Rank> read(View<Rank> view) {
        int64_t before = 0, span = 1;
        for (int n = 0; n < Rank; n++) {
            if (view.extent[n] == 0) return view;
            const int64_t reach = (view.extent[n] - 1) * view.stride[n];
            before += reach < 0 ? -reach : 0;
            span += std::abs(reach);
        }
        view.data =
            const_cast<int32_t *>(read(static_cast<const int32_t *>(view.data) - before, span) + before);
        return view;
    }

private:
    Device &device_;
    void *stream_;
    bool in_place_;
    std::vector<std::vector<char>> copies_;
};

// All of an entry, where kernels read only its low word.
inline int64_t whole_entry(Indices indices, int64_t index) {
    return indices.words == 2 ? reinterpret_cast<const int64_t *>(indices.data)[index] : indices.data[index];
}

}  // namespace halation::internal
