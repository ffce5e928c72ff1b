// Finds out what the mask and a variant's condition do to a tile's keys, before any is loaded. Blocks that
// they hide are then skipped, and those that they leave alone run as if there were neither.
#pragma once
#include "generators/algorithm/results.h"
#include "runtime/abi/sparse_keys.h"

namespace halation::algorithm {

// Writes kSomeShown and kSomeChanged for `groups` groups of keys, from the item's first_key on. They go to
// row `list` of `key_groups`, from first_group on. A step looks at `rows_at_once` of the tile's rows.
struct KeyScreen {
    Param<int> first_group{"first_group"}, list{"list"};
    RDom rd, ri, rb;  // over a group's keys or fours of them, a step's rows, and the steps
    // Key d of group j, for row i of step b. It is defined for a form whose keys lie side by side.
    Func element{"mask_element"};
    Func term{"screen_term"};                                              // (d, j, i, b)
    Func of_row{"screen_row"}, of_step{"screen_step"}, sum{"screen_sum"};  // (j, i, b), (j, b) and (j)
    // If the mask is to be packed: a bit for each key that is shown, as (group, distinct row, list). Its
    // update runs `over` the groups, a step's rows, and the steps.
    Func bits{"mask_bits"};
    RDom over;
    std::vector<Scatter> outputs;

    // `aligned` promises that such a form's rows are aligned to 16 bytes.
    KeyScreen(const Spec &spec, const Expr &height, internal::MaskForm form, bool aligned, int groups,
              int rows_at_once);
};

}  // namespace halation::algorithm
