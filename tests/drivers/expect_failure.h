#pragma once
#include <gmock/gmock.h>

#include "runtime/error.h"

namespace halation::tests {

template <class Call>
void expect_failure(halation_status status, const std::string &words, Call call) {
    try {
        call();
        ADD_FAILURE() << "nothing failed with '" << words << "'";
    } catch (const internal::Failure &failure) {
        EXPECT_EQ(failure.status(), status) << failure.what();
        EXPECT_THAT(failure.what(), testing::HasSubstr(words));
    }
}

}  // namespace halation::tests
