#include "generators/algorithm/inputs.h"

namespace halation::algorithm {

KeySource screened_keys(const AttentionInputs &in, int key_block) {
    // An entry is a block's first key, plus 1 if the block is untouched.
    const Expr entry =
        guarded(in.has_block_lists != 0, in.block_lists(in.first_key + b), in.first_key + b * key_block);
    const Expr start = entry & (internal::kMaxLength - 2);
    KeySource source{in.blocks,
                     {},
                     clamp(start + j, in.key_begin, in.key_end - 1),
                     true,
                     (Halide::cast<uint32_t>(entry) & 1) != 0};
    source.start(b) = start;
    source.key = source.start(b) + j;
    return source;
}

}  // namespace halation::algorithm
