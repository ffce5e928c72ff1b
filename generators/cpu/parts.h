// The small pipelines around the one that folds a block. Each is made of the algorithm's own Funcs, or
// only moves data; kernels that need the same one share it.
#pragma once
#include <optional>

#include "generators/cpu/isa.h"
#include "generators/cpu/staging.h"

namespace halation::cpu {

struct Part {
    std::string name;  // the same for parts that do the same
    std::function<Halide::Pipeline()> build;
};

class Parts {
public:
    explicit Parts(const ScheduleContext &context);

    // The number, page, slot and offsets of each of a block's `height` keys, for KV head 0.
    Part locate(bool listed) const;
    // Copies `channels` channels of `height` keys or values of the blocked layout to rows `width` apart.
    Part gather_keys(bool in_chunks) const;  // which is quicker, and takes only whole chunks
    Part gather_values() const;
    // The same, where every run of kRunBytes holds one channel of neighbouring values of the block.
    // It takes a chunk of channels or more.
    Part gather_value_runs() const;
    // Copies `height` rows of queries to rows of `width` channels that are key_chunks chunks apart.
    // FP8 ones take their scales with them, if they become f32.
    Part load_queries(int32_t type) const;
    // Multiplies the block scales of `height` keys by their side's scale.
    Part scale_blocks(int32_t type) const;
    // The first and the last key that each of `height` rows sees. `variant` names these two's condition.
    Part bound_keys(const std::string &variant) const;
    // What the mask and that condition do to kScreenedGroups groups of keys, for a tile of `height` rows.
    Part screen(const std::string &variant, internal::MaskForm form) const;
    // Converts `width` channels of a block's first `height` rows, or more, to the layout that the fold reads.
    Part pack_keys(internal::Storage storage) const;
    Part pack_values(internal::Storage storage) const;
    // These bring a tile's queries from rows to the layout that the fold reads, and its state back, unless
    // that is rows too. Each takes `height` rows of `width` 32-bit words, in whole vectors.
    std::optional<Part> arrange_queries() const;
    std::optional<Part> arrange_state() const;
    // Joins one row over the pieces of a split.
    Part join() const;
    // Writes the result and the LSE of `height` rows.
    Part finish(int32_t type) const;

private:
    Part transpose() const;
    Func cache_rows(internal::Storage storage) const;
    std::string packing(internal::Storage storage) const;
    Expr packed_keys() const;
    std::string gain() const;

    Isa isa_;
    Spec spec_;
    Tiling tiling_;
    Layout layout_;
    Type query_type_;
    int key_unit_;
    int parted_key_lanes_, parted_value_lanes_;
};

std::string short_name(const Type &type);

}  // namespace halation::cpu
