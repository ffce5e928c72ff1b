// In llama.cpp's unified cache, all sequences share one run of keys, and only the mask tells them apart.
// Tokens of different sequences in one tile would each compute the others' keys, so this gives them calls of
// their own.
#pragma once

#include <halation/halation.hpp>

namespace halation::ggml {

// Computes what flash_attention would, for one request with an F16 mask that all heads share.
void attend_by_sequence(const AttentionArgs &args, const Context &context);

}  // namespace halation::ggml
