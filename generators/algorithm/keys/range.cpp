#include "generators/algorithm/inputs.h"

namespace halation::algorithm {

KeySource range_of_keys(const ItemInputs &item, int key_block) {
    const Expr key = item.first_key + b * key_block + j;
    return {item.blocks, key, clamp(key, item.key_begin, item.key_end - 1), true};
}

}  // namespace halation::algorithm
