// The last changes to a call's views, for the kernel that is about to read them.
#pragma once
#include "runtime/abi/features.h"

namespace halation::internal {

// Points the scales that are absent, or that a 16-bit side ignores, at a float that holds 1. Block scales
// that are absent are never used, but Halide may lift their loads out of a guard.
void default_scales(Cache &cache, void *one);
void default_scales(AttentionCall &call, void *one);

// A kernel that learns its formats as it runs reads K, V and their block scales as bytes.
void view_as_bytes(Cache &cache);

// True unless the cache has one dtype, which is FP8 or that of the new tokens.
bool needs_any_format(const AppendCall &call);
// For such an append, whose scales have their defaults.
AppendSides sides_of(const AppendCall &call);

}  // namespace halation::internal
