#pragma once
#include <Halide.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>

namespace halation {

// Whether `action` throws, with a message that holds each of `parts`.
inline testing::AssertionResult refuses(const std::function<void()> &action,
                                        std::initializer_list<const char *> parts) {
    std::string message;
    try {
        action();
        return testing::AssertionFailure() << "nothing was thrown";
    } catch (const Halide::Error &error) {
        message = error.what();
    } catch (const std::exception &error) {
        message = error.what();
    }
    for (const char *part : parts)
        if (message.find(part) == std::string::npos)
            return testing::AssertionFailure() << "'" << message << "' lacks '" << part << "'";
    return testing::AssertionSuccess();
}

}  // namespace halation
