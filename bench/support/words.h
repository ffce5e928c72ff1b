// Reads the values of options. Each function refuses a bad value by the option's name.
#pragma once
#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <limits>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime/error.h"

namespace halation::support {

template <class... Parts>
[[noreturn]] void refuse(const Parts &...parts) {
    internal::fail(HALATION_INVALID_ARGUMENT, parts...);
}

// Text from outside, made short and safe to print.
inline std::string in_quotes(const std::string &word) {
    constexpr size_t kLongest = 60;
    std::string shown = word.substr(0, kLongest);
    std::replace_if(
        shown.begin(), shown.end(), [](unsigned char c) { return std::isprint(c) == 0; }, '?');
    return "'" + shown + (word.size() > kLongest ? "...'" : "'");
}

inline std::string lower_case(std::string word) {
    for (char &c : word) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return word;
}

struct Option {
    std::string name, value;

    float number() const {
        char *end = nullptr;
        const float result = std::strtof(value.c_str(), &end);
        if (!ends_at(end) || !std::isfinite(result)) must_be("a finite number");
        return result;
    }

    // A number beyond 64 bits saturates.
    int64_t integer(int64_t least, int64_t most = std::numeric_limits<int64_t>::max()) const {
        char *end = nullptr;
        const int64_t result = std::strtoll(value.c_str(), &end, 10);
        if (!ends_at(end) || result < least) must_be(internal::text("a whole number, ", least, " or more"));
        if (result > most) must_be(internal::text("at most ", most));
        return result;
    }

    int32_t choice(std::initializer_list<std::pair<const char *, int32_t>> choices) const {
        std::string allowed;
        for (const auto &[word, meaning] : choices) {
            if (value == word) return meaning;
            allowed += (allowed.empty() ? "one of " : ", ") + std::string(word);
        }
        must_be(allowed);
    }

    // The value's parts, none of which may be empty.
    std::vector<std::string> parts(char separator) const {
        std::vector<std::string> found;
        for (size_t start = 0; start <= value.size(); start += found.back().size() + 1)
            if (found.emplace_back(value.substr(start, value.find(separator, start) - start)).empty())
                must_be(internal::text("values with one '", separator, "' between each two"));
        return found;
    }

    int32_t flag() const { return choice({{"true", 1}, {"false", 0}, {"1", 1}, {"0", 0}}); }
    int32_t layout() const { return choice({{"bhsd", HALATION_BHSD}, {"bshd", HALATION_BSHD}}); }
    int32_t kv_layout() const {
        return choice({{"nhd", HALATION_KV_NHD}, {"hnd", HALATION_KV_HND}, {"blocked", HALATION_KV_BLOCKED}});
    }
    int32_t cache_format() const {
        return choice({{"none", HALATION_FORMAT_NONE},
                       {"e2m1", HALATION_FORMAT_E2M1},
                       {"q8_0", HALATION_FORMAT_Q8_0},
                       {"q4_0", HALATION_FORMAT_Q4_0}});
    }
    // Every window of 2^31 - 1 keys or more means the same.
    int32_t window() const {
        return static_cast<int32_t>(std::min<int64_t>(integer(-1), std::numeric_limits<int32_t>::max()));
    }

    [[noreturn]] void must_be(const std::string &allowed) const {
        refuse(name, " is ", in_quotes(value), ", but must be ", allowed);
    }

private:
    bool ends_at(const char *end) const { return !value.empty() && end == value.c_str() + value.size(); }
};

// Reads words like NAME=VALUE, in either case. No name may come twice.
inline std::vector<Option> read_options(const std::vector<std::string> &words) {
    std::vector<Option> options;
    std::set<std::string> names;
    for (const std::string &word : words) {
        const size_t equals = word.find('=');
        if (equals == std::string::npos || equals == 0 || equals + 1 == word.size())
            refuse(in_quotes(word), " is not NAME=VALUE");
        options.push_back({lower_case(word.substr(0, equals)), lower_case(word.substr(equals + 1))});
        if (!names.insert(options.back().name).second)
            refuse(in_quotes(options.back().name),
                   " is given twice; to try several values, join them with ':'");
    }
    return options;
}

}  // namespace halation::support
