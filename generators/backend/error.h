// How the back end refuses a schedule, and the string joiner that its messages and printers share.
#pragma once
#include <sstream>
#include <stdexcept>
#include <string>

namespace halation::tile {

template <class... Parts>
std::string text(const Parts &...parts) {
    std::ostringstream stream;
    (stream << ... << parts);
    return stream.str();
}

class ScheduleError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

template <class... Parts>
[[noreturn]] void refuse(const std::string &func, const Parts &...reason) {
    throw ScheduleError(text("cannot schedule Func '", func, "': ", reason...));
}

}  // namespace halation::tile
