// The one exception that the runtime throws. The C API turns it into a status and a message.
#pragma once
#include <sstream>
#include <stdexcept>
#include <string>

#include "halation/halation.h"

namespace halation::internal {

class Failure : public std::runtime_error {
public:
    Failure(halation_status status, const std::string &message)
        : std::runtime_error(message), status_(status) {}
    halation_status status() const { return status_; }

private:
    halation_status status_;
};

template <class... Parts>
std::string text(const Parts &...parts) {
    std::ostringstream stream;
    (stream << ... << parts);
    return stream.str();
}

template <class... Parts>
[[noreturn]] __attribute__((cold, noinline)) void fail(halation_status status, const Parts &...parts) {
    throw Failure(status, text(parts...));
}

}  // namespace halation::internal
