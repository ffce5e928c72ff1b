// What a schedule is given and what it must do. Register one with Registered<...> from registry.h.
#pragma once
#include <functional>
#include <memory>
#include <optional>

#include "generators/algorithm/append_any.h"
#include "generators/algorithm/convert.h"
#include "generators/algorithm/merge.h"
#include "generators/algorithm/screen.h"
#include "generators/algorithm/selection.h"
#include "generators/backend/directives.h"
#include "generators/parameters.h"
#include "generators/registry.h"

namespace halation {

// Where stock Halide cannot slide the scan, a pipeline folds one block of keys into a state that its
// caller keeps, and reads operands that smaller pipelines have staged. See generators/cpu/staging.h.
class Stepwise {
public:
    virtual ~Stepwise() = default;
    virtual algorithm::KeySource keys(const algorithm::ItemInputs &item) = 0;
    virtual algorithm::Operands operands(const algorithm::AttentionInputs &in) = 0;
    virtual algorithm::State start() = 0;
    virtual std::vector<algorithm::Scatter> store(const algorithm::State &end) = 0;
    // Adds a tile's part to a block's scores for selection.
    virtual Halide::Func add_scores(const Halide::Func &score) = 0;
};

// GPUs: how the runtime's loop deals out an attention kernel's work, and merges what it splits.
struct WorkDealing {
    // In blocks of keys; see WorkCosts in runtime/abi/gpu_code.h.
    int item_cost = 1, split_cost = 4, least_share = 1;
    int suited_keys = 0;  // see Kernel in runtime/abi/kernel_table.h
    std::string merge_schedule = "gpu_merge";
    std::string broad_merge, deep_merge;  // its parameters for a tile of few pieces, and of many
    int busy_percent = 100;               // see WorkCosts
    std::string middle_merge{};           // optional: for a tile between those two
    int least_keys = 0, mixed_heads = 0;  // see Kernel
    bool parks_plan = false;              // see Planner
};

struct ScheduleContext {
    std::string target;  // "avx2", "sm_90a", "gfx942", ...
    algorithm::Spec spec;
    Parameters parameters;
    algorithm::Tiling tiling;  // what the schedule chose
    int channels = 0;          // how many a merge's tile has; and a screen's rows at once
    tile::Directives tiles;    // GPUs: what Halide's own directives cannot say
    WorkDealing dealing;
    std::shared_ptr<Stepwise> stepwise;  // CPUs: how attention's operands and state are laid out
};

// `choose` sets context.tiling, and for a merge context.channels. The generator then builds the
// algorithm, and `apply` schedules it.
template <class Pipeline>
struct Schedule {
    std::function<void(ScheduleContext &)> choose;
    std::function<void(Pipeline &, ScheduleContext &)> apply;
};

struct AttentionPipeline : algorithm::Attention {
    std::optional<algorithm::Normalized> normalized;
    std::vector<algorithm::Scatter> outputs;

    using Attention::Attention;
};

struct SelectPipeline : algorithm::IndexScores {
    Halide::Func output;
    Halide::RDom over;            // GPUs: the output's keys of a block, and its blocks
    Halide::Expr is_first_token;  // of its request

    using IndexScores::IndexScores;
};

using AttentionSchedule = Schedule<AttentionPipeline>;
using SelectSchedule = Schedule<SelectPipeline>;
using ScreenSchedule = Schedule<algorithm::KeyScreen>;
using MergeSplitsSchedule = Schedule<algorithm::MergeSplits>;
using MergeStatesSchedule = Schedule<algorithm::MergeStates>;
using AppendSchedule = Schedule<algorithm::AppendKv>;
using FitScalesSchedule = Schedule<algorithm::FitScales>;
using WriteCodesSchedule = Schedule<algorithm::WriteCodes>;
using ConvertSchedule = Schedule<algorithm::ConvertRows>;

}  // namespace halation
