// The public structs start with their size, so a program may be older or newer than the library.
#pragma once
#include <algorithm>
#include <cstring>

#include "halation/halation.h"

namespace halation::internal {

template <class Struct>
Struct defaults() {
    Struct value{};
    value.struct_size = sizeof value;
    return value;
}

template <>
inline halation_attention_args defaults() {
    halation_attention_args args{};
    args.struct_size = sizeof args;
    args.causal = 1;
    args.window_left = args.window_right = -1;
    args.key_run = 1;
    return args;
}

template <>
inline halation_select_args defaults() {
    halation_select_args args{};
    args.struct_size = sizeof args;
    args.causal = 1;
    args.window_left = args.window_right = -1;
    return args;
}

// Refuses a null pointer and a size that no release can have. Returns the size.
size_t checked_struct_size(const char *name, const void *given, size_t known_size);
// Refuses a newer program's struct if it uses fields that this library lacks.
void expect_no_unknown_fields(const char *name, const void *given, size_t size, size_t known_size);

// Writes as much of `value` as the caller's struct holds, and zeros into any fields beyond it.
template <class Struct>
void write_struct(Struct *to, size_t size, const Struct &value) {
    if (to == nullptr || size < sizeof size) return;
    std::memset(to, 0, size);
    std::memcpy(to, &value, std::min(size, sizeof value));
    std::memcpy(to, &size, sizeof size);
}

// The caller's struct as this release defines it. Fields that the caller lacks have their defaults.
template <class Struct>
class Current {
public:
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): filling the copy would slow every call
    Current(const char *name, const Struct *given) : current_(given) {
        const size_t size = checked_struct_size(name, given, sizeof(Struct));
        if (size > sizeof(Struct)) expect_no_unknown_fields(name, given, size, sizeof(Struct));
        if (size >= sizeof(Struct)) return;
        copy_ = defaults<Struct>();
        std::memcpy(&copy_, given, size);
        current_ = &copy_;
    }
    Current(const Current &) = delete;
    Current &operator=(const Current &) = delete;
    ~Current() = default;

    const Struct &operator*() const { return *current_; }
    const Struct *operator->() const { return current_; }

private:
    const Struct *current_;
    Struct copy_;
};

}  // namespace halation::internal
