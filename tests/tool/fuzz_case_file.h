// The libFuzzer target for case files. The tests also call it.
#pragma once
#include <cstddef>
#include <cstdint>
#include <string>

// Aborts or throws unless the file is refused, or else gives tensors that fit their bytes and survive
// being written and read again. Input that starts with '{' is a header, a newline and the data.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

namespace halation::tests {

inline std::string file_of(const std::string &header, const std::string &data) {
    const uint64_t length = header.size();
    return std::string(reinterpret_cast<const char *>(&length), sizeof length) + header + data;
}

}  // namespace halation::tests
