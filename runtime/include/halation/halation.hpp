// The C API for C++17: structs that initialize themselves, and exceptions in place of statuses.
#ifndef HALATION_HALATION_HPP
#define HALATION_HALATION_HPP

#include <algorithm>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <vector>

#include "halation/halation.h"

namespace halation {

class Error : public std::runtime_error {
public:
    Error(halation_status status, const std::string &message)
        : std::runtime_error(message), status_(status) {}
    halation_status status() const noexcept { return status_; }

private:
    halation_status status_;
};

// Throws Error, with the library's message, unless the status is HALATION_OK.
inline void check(halation_status status) {
    if (status != HALATION_OK) throw Error(status, halation_last_error());
}

// A view of densely packed, row-major memory.
inline halation_tensor view(const void *data, halation_dtype dtype, std::initializer_list<int64_t> shape) {
    return halation_contiguous(data, dtype, static_cast<int32_t>(shape.size()), shape.begin());
}

// A view with strides, in elements.
inline halation_tensor view(const void *data, halation_dtype dtype, std::initializer_list<int64_t> shape,
                            std::initializer_list<int64_t> strides) {
    if (strides.size() != shape.size() || shape.size() > HALATION_MAX_RANK)
        throw Error(HALATION_INVALID_ARGUMENT, "a view has " + std::to_string(shape.size()) +
                                                   " extents and " + std::to_string(strides.size()) +
                                                   " strides; it must have as many of each, and at most 5");
    halation_tensor tensor = view(data, dtype, shape);
    std::copy(strides.begin(), strides.end(), tensor.strides);
    return tensor;
}

struct Context : halation_context {
    explicit Context(halation_device_type type = HALATION_DEVICE_CPU, int32_t index = 0)
        : halation_context() {
        halation_context_init(this);
        device_type = type;
        device_index = index;
    }
};

struct AttentionArgs : halation_attention_args {
    AttentionArgs() : halation_attention_args() { halation_attention_args_init(this); }
    void set_scale(float value) {
        scale = value;
        has_scale = 1;
    }
};

struct SelectArgs : halation_select_args {
    SelectArgs() : halation_select_args() { halation_select_args_init(this); }
};

struct MergeArgs : halation_merge_args {
    MergeArgs() : halation_merge_args() { halation_merge_args_init(this); }
};

struct AppendArgs : halation_append_args {
    AppendArgs() : halation_append_args() { halation_append_args_init(this); }
};

inline void initialize(const halation_context &context) { check(halation_initialize(&context)); }

inline halation_device_info describe_device(const halation_context &context = Context()) {
    halation_device_info info;
    halation_device_info_init(&info);
    check(halation_describe_device(&context, &info));
    return info;
}

inline std::vector<std::string> kernel_names(const halation_context &context = Context()) {
    describe_device(context);  // says why, if there is no such device
    std::vector<std::string> names;
    while (const char *name = halation_kernel_name(&context, static_cast<int32_t>(names.size())))
        names.emplace_back(name);
    return names;
}

inline size_t workspace_bytes(const halation_attention_args &args,
                              const halation_context &context = Context()) {
    size_t bytes = 0;
    check(halation_attention_workspace(&args, &context, &bytes));
    return bytes;
}

inline size_t workspace_bytes(const halation_select_args &args, const halation_context &context = Context()) {
    size_t bytes = 0;
    check(halation_select_workspace(&args, &context, &bytes));
    return bytes;
}

inline halation_choice explain(const halation_attention_args &args,
                               const halation_context &context = Context()) {
    halation_choice choice;
    halation_choice_init(&choice);
    check(halation_attention_explain(&args, &context, &choice));
    return choice;
}

inline void validate(const halation_attention_args &args, const halation_context &context = Context()) {
    check(halation_attention_validate(&args, &context));
}

inline void validate(const halation_select_args &args, const halation_context &context = Context()) {
    check(halation_select_validate(&args, &context));
}

inline void validate(const halation_append_args &args, const halation_context &context = Context()) {
    check(halation_append_validate(&args, &context));
}

inline void flash_attention(const halation_attention_args &args,
                            const halation_context &context = Context()) {
    check(halation_flash_attention(&args, &context));
}

inline void paged_attention(const halation_attention_args &args,
                            const halation_context &context = Context()) {
    check(halation_paged_attention(&args, &context));
}

inline void mla_decode(const halation_attention_args &args, const halation_context &context = Context()) {
    check(halation_mla_decode(&args, &context));
}

inline void select_keys(const halation_select_args &args, const halation_context &context = Context()) {
    check(halation_select_keys(&args, &context));
}

inline void merge_states(const halation_merge_args &args, const halation_context &context = Context()) {
    check(halation_merge_states(&args, &context));
}

inline void append_kv(const halation_append_args &args, const halation_context &context = Context()) {
    check(halation_append_kv(&args, &context));
}

}  // namespace halation
#endif
