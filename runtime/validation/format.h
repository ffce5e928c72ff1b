// Reads how one side of a cache, K or V, stores its channels.
#pragma once
#include "runtime/validation/argument.h"

namespace halation::internal {

// K or V, with the arguments that describe it.
struct Side {
    Argument rows, scale, block_scale;
    const char *format_name;
    int32_t format;  // a halation_cache_format
};

// Of attention's arguments or an append's.
template <class Args>
Side key_side(const Argument &rows, const Args &args, Pointers pointers) {
    return {rows,
            {"k_scale", args.k_scale, pointers},
            {"k_block_scale", args.k_block_scale, pointers},
            "k_format",
            args.k_format};
}
template <class Args>
Side value_side(const Argument &rows, const Args &args, Pointers pointers) {
    return {rows,
            {"v_scale", args.v_scale, pointers},
            {"v_block_scale", args.v_block_scale, pointers},
            "v_format",
            args.v_format};
}

// Of a type that is neither packed nor scaled by blocks.
Format format_of(int32_t type);

// The 16-bit and 32-bit types that go with queries, or new tokens, of `type`.
inline Types wide_types_for(int32_t type) {
    return type == HALATION_F32 ? kQueryTypes : Types{only(type).bits & kQueryTypes.bits};
}

// Checks the type and the rank of the side's rows, whose channels come last, and its block scales. Returns
// the number of channels.
int32_t read_format(Format &format, const Side &side, int32_t query_type, int rank, const char *form);

// Refuses the arguments that only a packed or block-scaled side has. `reason` completes "NAME is given, but".
void expect_plain(const Side &side, const char *reason);

}  // namespace halation::internal
