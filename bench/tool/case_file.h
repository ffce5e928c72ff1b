// Reads and writes case files, which are safetensors files. docs/tool.md describes them.
#pragma once
#include <cstdint>
#include <istream>
#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "bench/support/tensors.h"

namespace halation::tool {

constexpr uint64_t kMostHeaderBytes = uint64_t{1} << 20;
constexpr uint64_t kMostEntries = 256;  // tensors, or options
constexpr uint64_t kLargestExtent = (uint64_t{1} << 31) - 1;
// An empty tensor takes no room in the file, so nothing else bounds the product of its other extents.
constexpr uint64_t kLargestEmptyShape = uint64_t{1} << 24;

struct StoredTensor {
    int32_t type = HALATION_DTYPE_NONE;
    support::Shape shape;
    std::vector<unsigned char> bytes;
};

struct CaseFile {
    std::map<std::string, StoredTensor> tensors;
    std::map<std::string, std::string> options;
};

// Checks the whole header against the stream's length before it reads or allocates any tensor.
// Throws a Failure: HALATION_INVALID_ARGUMENT for a bad file, HALATION_INTERNAL_ERROR if reading fails.
CaseFile read_case_file(std::istream &stream);

void write_case_file(std::ostream &stream, const CaseFile &file);

}  // namespace halation::tool
