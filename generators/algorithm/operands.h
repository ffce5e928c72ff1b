// Reads a work item's queries, keys and values from wherever they lie.
#pragma once
#include "generators/algorithm/inputs.h"

namespace halation::algorithm {

// Where a token lies in a cache, and the indices of one of its words in K and in V.
struct Place {
    Expr page, slot, head;

    std::vector<Expr> in_k(const Expr &channel, const CacheInputs &cache, const Spec &spec) const;
    std::vector<Expr> in_v(const Expr &channel, const CacheInputs &cache, const Spec &spec) const;
    std::vector<Expr> in_scales() const { return {slot, head, page}; }
};

// Of key j of block b.
Place place_of_key(const AttentionInputs &in, const Spec &spec);

// A row as it is stored, by words, and by channels in the type that the products multiply.
struct Operand {
    Func stored, converted;

    Operand() = default;
    explicit Operand(const std::string &name) : stored("stored_" + name), converted(name) {}
};

struct Operands {
    Operand queries, rope_queries;                            // (d, i)
    Operand keys, rope_keys, values;                          // (d, j, b); for MLA the values are the keys
    Func key_scale{"key_scale"}, value_scale{"value_scale"};  // (j, b); defined for a format that has scales

    // Of (j, i, b).
    Expr scaled_by_key(const Expr &score) const {
        return key_scale.defined() ? score * key_scale(j, b) : score;
    }
};

// The result's channel that a tile's first one is. A latent that is joined to its rope is padded in front.
Expr first_channel(const CacheInputs &in, const Spec &spec);

Operands read_operands(const AttentionInputs &in, const Spec &spec, const Tiling &tiling);

}  // namespace halation::algorithm
