// Writes one head of one new token into a cache, in the cache's format.
#pragma once
#include "generators/algorithm/operands.h"
#include "generators/algorithm/results.h"

namespace halation::algorithm {

// The token, and where it goes.
struct AppendInputs {
    CacheInputs cache;
    ImageParam new_k, new_v, slots;
    Param<int> token{"token"}, head{"head"}, slot_words{"slot_words"}, new_v_dim{"new_v_dim"},
        rope_dim{"rope_dim"}, compute_scales{"compute_scales"};
    Expr in_cache;  // false if the token is skipped
    Place place;

    explicit AppendInputs(const Spec &spec);

    // The scale that brings a row whose largest magnitude is `reach` to `largest`, or the one that is given.
    Expr scale_for(const Expr &reach, const Expr &largest, const ImageParam &given) const;
};

struct AppendKv : AppendInputs {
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
