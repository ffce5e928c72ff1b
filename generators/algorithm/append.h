// Writes one head of one new token into a cache, in the cache's format.
#pragma once
#include "generators/algorithm/results.h"

namespace halation::algorithm {

struct AppendKv {
    CacheInputs cache;
    ImageParam new_k, new_v, slots;
    Param<int> token{"token"}, head{"head"}, slot_words{"slot_words"}, new_v_dim{"new_v_dim"},
        rope_dim{"rope_dim"}, compute_scales{"compute_scales"};
    RDom rd;
    // The tiles have one row, i = 0.
    Func key{"new_key"}, value{"new_value"};  // (d, i)
    // (i), defined for a format that has scales: the largest magnitude, and the scale to divide by.
    Func key_reach{"key_reach"}, value_reach{"value_reach"}, key_scale{"key_scale"},
        value_scale{"value_scale"};
    // `k` and `v`, and for such a format `new_k_scale` and `new_v_scale`, which are k_scale and v_scale as
    // outputs.
    std::vector<Scatter> outputs;

    explicit AppendKv(const Spec &spec);
};

}  // namespace halation::algorithm
