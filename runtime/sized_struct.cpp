#include "runtime/sized_struct.h"

#include "runtime/validation/argument.h"

namespace halation::internal {

size_t checked_struct_size(const char *name, const void *given, size_t known_size) {
    constexpr size_t kMostGrowth = 4096;
    if (given == nullptr) refuse(name, " is NULL");
    size_t size = 0;
    std::memcpy(&size, given, sizeof size);
    if (size <= sizeof size || size % sizeof(int32_t) != 0 || size > known_size + kMostGrowth)
        refuse(name, ".struct_size is ", size, ", which no release has (this one has ", known_size,
               "); initialize the struct with its halation_..._init function");
    return size;
}

void expect_no_unknown_fields(const char *name, const void *given, size_t size, size_t known_size) {
    const auto *bytes = static_cast<const unsigned char *>(given);
    for (size_t n = known_size; n < size; n++)
        if (bytes[n] != 0)
            fail(HALATION_UNSUPPORTED, name, ".struct_size is ", size, " and byte ", n,
                 " is not zero, but Halation ", halation_version(), " knows only the first ", known_size,
                 "; the program uses a field of a newer release");
}

}  // namespace halation::internal

using halation::internal::defaults;
using halation::internal::write_struct;

void halation_context_init_sized(halation_context *context, size_t size) {
    write_struct(context, size, defaults<halation_context>());
}
void halation_device_info_init_sized(halation_device_info *info, size_t size) {
    write_struct(info, size, defaults<halation_device_info>());
}
void halation_attention_args_init_sized(halation_attention_args *args, size_t size) {
    write_struct(args, size, defaults<halation_attention_args>());
}
void halation_choice_init_sized(halation_choice *choice, size_t size) {
    write_struct(choice, size, defaults<halation_choice>());
}
void halation_select_args_init_sized(halation_select_args *args, size_t size) {
    write_struct(args, size, defaults<halation_select_args>());
}
void halation_merge_args_init_sized(halation_merge_args *args, size_t size) {
    write_struct(args, size, defaults<halation_merge_args>());
}
void halation_append_args_init_sized(halation_append_args *args, size_t size) {
    write_struct(args, size, defaults<halation_append_args>());
}
