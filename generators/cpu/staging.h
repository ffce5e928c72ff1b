// Where the pipeline that folds a block of keys finds its operands and its state. Head dimensions are
// run-time values, padded to whole chunks, so one pipeline serves them all and MLA too.
#pragma once
#include "generators/algorithm/operands.h"
#include "generators/cpu/directives.h"
#include "generators/schedule.h"
#include "runtime/abi/cpu_code.h"

namespace halation::cpu {

constexpr int kChunk = internal::kChannelChunk;
// No format changes its scale, or the half of a byte that it reads, more often than every so many channels.
constexpr int kPackedRun = 16;

enum class Layout {
    // Channels lie along the vector lanes, and K and V are read where they are. For few rows.
    in_place,
    // In the others rows lie along the lanes, and a block is packed once for many tiles.
    floats,  // f32
    pairs,   // bf16, with neighbours of each sum side by side
    tiles,   // the same, with V transposed for AMX
    // As in_place, but in bf16 and with the queries in pairs. For few rows on AMX.
    tiles_in_place,
};

// A buffer of the launcher's, with constant extents but for the last.
ImageParam scratch(Type type, const std::string &name, const std::vector<int> &inner_extents);
// Declares the same of an output, and says how much of it is written.
void write_to_scratch(const Func &output, const std::vector<Expr> &extents);
// A word of a row, which starts NAME_offsets(j) elements past NAME_rows.
Expr row_element(const std::string &name, Type type, const Expr &channel, const Expr &row);
// Channel d of one of those rows, in the type that the products multiply. It is too small by
// format.shortfall.
Expr from_cache(const std::string &name, const CacheFormat &format, Type to, const Expr &row = j);
// The factor of a block of row j's channels, from NAME_factors.
Row factors_of(const std::string &name);
// Where the block's key j lies.
Place located_key(const Expr &head);

class Staging : public Stepwise {
public:
    Param<int> key_chunks{"key_chunks"}, value_chunks{"value_chunks"};

    // Chooses context.tiling and the layout: all that a CPU schedule's `choose` has to do.
    static Staging &choose(ScheduleContext &context, Layout layout, int rows, int key_block);
    // What `choose` chose.
    static Staging &of(const ScheduleContext &context);

    Staging(Layout layout, const Spec &spec, Tiling tiling);

    Layout layout() const { return layout_; }
    bool reads_in_place() const { return layout_ == Layout::in_place || layout_ == Layout::tiles_in_place; }
    // True if its parts pack every format. The fold is then the same for all.
    bool packs_any_format() const {
        return !reads_in_place() && spec_.has(internal::kOtherFp8) && !spec_.has_own_format;
    }
    Type query_type() const { return bf16_queries_ ? Halide::BFloat(16) : Halide::Float(32); }
    // In place, multiplies bf16 queries and keys as they are.
    void keep_bf16_queries() { bf16_queries_ = true; }
    // In place, pairs each load with a prefetch, for a schedule that does not use prefetch_next_block.
    void prefetch_next_rows() { prefetch_ = true; }
    // In place, reads each two vectors of bf16 channels as their even ones and then their odd ones, which
    // widen in one instruction each. Queries and states are arranged to match.
    void part_even_and_odd(int lanes) { parted_lanes_ = lanes; }
    // Those vectors' lanes, or 0 if that side's channels stay in order.
    int parted_key_lanes() const { return bf16_queries_ ? 0 : parted(spec_.k_format); }
    int parted_value_lanes() const { return parted(spec_.v_format); }

    // Asks for a second fold, for which the schedule is applied again. That one hopes that the peak need not
    // move, so it needs no pass over the scores to find it. If the weights prove too large it changes
    // nothing, and the launcher runs the first. It takes an exp2 that overflows to infinity.
    void add_hopeful_fold(Parameters &parameters);
    bool has_hopeful_fold() const { return has_hopeful_fold_; }
    // True while the schedule is applied for the second fold.
    bool is_hopeful() const { return is_hopeful_; }

    // Adapts the algorithm to this staging: the first thing that a CPU schedule's `apply` does. The block
    // is cut short, to a multiple of key_unit, after the last key that the tile sees. Returns the condition,
    // if there can be one, under which each logit is just its score: specialize block_peak and weight on it.
    Expr prepare(AttentionPipeline &pipeline, int key_unit) const;
    Expr prepare(AttentionPipeline &pipeline) const { return prepare(pipeline, tiling_.key_block); }
    // Those scores must still be scaled if this holds, as with a mask of floats. It may be specialized on
    // too.
    Expr is_scaled() const;
    // What `prepare` was given.
    int key_unit() const { return key_unit_; }

    KeySource keys(const ItemInputs &item) override;
    Operands operands(const AttentionInputs &in) override;
    State start() override;
    std::vector<Scatter> store(const State &end) override;
    Func add_scores(const Func &score) override;

private:
    void keep_peak(AttentionPipeline &pipeline) const;
    int parted(const CacheFormat &format) const;
    Expr in_place(const std::string &side, Type to) const;
    void stage_scales(Operands &operands) const;

    Layout layout_;
    Spec spec_;
    Tiling tiling_;
    bool bf16_queries_, prefetch_ = false, has_hopeful_fold_ = false, is_hopeful_ = false;
    int parted_lanes_ = 0;
    Param<int> first_part_chunks_{"first_part_chunks"};
    std::optional<AttentionInputs> inputs_;
    State start_;
    mutable int key_unit_;
};

}  // namespace halation::cpu
