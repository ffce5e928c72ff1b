// Where a work item's keys come from. The rest of the algorithm knows them only by these.
#pragma once
#include <Halide.h>

namespace halation::algorithm {

struct KeySource {
    Halide::Expr blocks;
    // Of key j of block b: its number within the request, and the number of the key that is loaded for it.
    // The two differ only where no row sees the key, so that a slot which may be stale is never loaded.
    Halide::Expr key, loaded;
    // Each key follows the one before it. Only then may a schedule judge a run of them by its two ends, as a
    // bulk copy does.
    bool consecutive;
};

struct ItemInputs;

// The item's run of blocks, from its first_key on.
KeySource range_of_keys(const ItemInputs &item, int key_block);

}  // namespace halation::algorithm
