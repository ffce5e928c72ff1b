#include "tests/tool/fuzz_case_file.h"

#include <sstream>

#include "bench/tool/case_call.h"
#include "runtime/error.h"

namespace {

using namespace halation;

void require(bool condition, const char *what) {
    if (!condition) throw std::logic_error(what);
}

void check_round_trip(const tool::CaseFile &file) {
    std::stringstream stream;
    tool::write_case_file(stream, file);
    const tool::CaseFile again = tool::read_case_file(stream);
    require(again.options == file.options && again.tensors.size() == file.tensors.size(), "entries changed");
    for (const auto &[name, tensor] : file.tensors) {
        const tool::StoredTensor &other = again.tensors.at(name);
        require(other.type == tensor.type && other.shape == tensor.shape && other.bytes == tensor.bytes,
                "a tensor changed");
    }
}

void check_sizes(const tool::CaseFile &file, tool::CaseCall &call, uint64_t file_bytes) {
    for (const auto &[name, tensor] : file.tensors)
        require(static_cast<size_t>(support::element_count(tensor.shape) *
                                    support::element_bytes(tensor.type)) == tensor.bytes.size(),
                "a shape does not fit its bytes");
    const auto elements = static_cast<uint64_t>(support::element_count(support::shape_of(call.out())));
    require(elements <= std::max(512 * file_bytes, tool::kLargestEmptyShape),
            "the output is out of proportion");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    std::string bytes(data, data + size);
    // A fuzzer would seldom keep the header's length in step with its changes.
    if (const size_t newline = bytes.find('\n');
        size > 0 && bytes.front() == '{' && newline != std::string::npos)
        bytes = tests::file_of(bytes.substr(0, newline), bytes.substr(newline + 1));
    std::istringstream stream(bytes);
    tool::CaseFile file;
    bool is_read = false;
    try {
        file = tool::read_case_file(stream);
        is_read = true;
    } catch (const internal::Failure &failure) {
        require(failure.status() == HALATION_INVALID_ARGUMENT, "a file was not refused, but failed");
    }
    if (!is_read) return 0;
    check_round_trip(file);
    tool::CaseCall call;
    try {
        tool::bind_case(file, call);
    } catch (const internal::Failure &) {
        return 0;
    }
    check_sizes(file, call, bytes.size());
    return 0;
}
