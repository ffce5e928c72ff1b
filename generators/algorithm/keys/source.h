// Where a work item's keys come from. The rest of the algorithm knows them only by these.
#pragma once
#include <Halide.h>

namespace halation::algorithm {

struct KeySource {
    Halide::Expr blocks;
    // Of key j of block b: its number within the request, and the number of the key that is loaded for it.
    // The two differ only where no row sees the key, so that a slot which may be stale is never loaded.
    Halide::Expr key, loaded;
    // Within a block, each key follows the one before it. Only then may a schedule judge a run of them by its
    // two ends, as a bulk copy does.
    bool consecutive;
    // Of block b: a screen found that neither the mask nor a variant's condition touches it.
    Halide::Expr untouched = Halide::Internal::const_false();

    // What `key` is made of, where a source has them. `loaded` reads no Func, so that a copy can use it.
    Halide::Func start{"block_start"};  // (b): a screened block's first key
    // With lists, (j, b): the list's entry, and the key. A place that has none gets one past the item's last.
    Halide::Func entry{"list_entry"}, number{"key_number"};
    Halide::Func gaps{"list_gaps"};  // (b): how many such places a block has; any, in a call without lists
};

struct ItemInputs;
struct AttentionInputs;

// The item's run of blocks, from its first_key on.
KeySource range_of_keys(const ItemInputs &item, int key_block);
// Where the call has them, the blocks that a screen listed for the item's tile; and else the range.
KeySource screened_keys(const AttentionInputs &in, int key_block);
// Where the call has lists, the keys that the item's token names; and else those of `otherwise`.
KeySource listed_keys(const AttentionInputs &in, int key_block, const KeySource &otherwise);

}  // namespace halation::algorithm
