#include "runtime/cpu/plan.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <tuple>

namespace halation::internal {
namespace {

// Costs count multiply-adds. This many take a core some 20 us, about what it takes to wake one.
constexpr double kCostOfThread = 1e6;
// Loading a key costs as much as this many rows' work on it, and a row's set-up as much as this many keys.
constexpr int32_t kLoadRows = 4, kSetUpKeys = 32;
// Spare tasks even out threads that run at different speeds.
constexpr int32_t kTasksPerThread = 4;
// Tapered pieces run from this much above their mean size to this much below it.
constexpr double kTaper = 0.75;
// A task's queries and state stay in the second-level cache, which has 2 MB wherever there is AMX.
constexpr int32_t kTaskBytes = 384 * 1024, kAmxTaskBytes = 2 * kTaskBytes;
constexpr int32_t kLeastBandRows = 64, kLeastPieceKeys = 128, kSpareKeysPerRow = 16, kMostPieces = 256;
// With batch_invariant, only requests of this few rows are split, and by their own length alone.
constexpr int32_t kInvariantRows = 128, kInvariantPieceKeys = 1024, kInvariantPieces = 32;
// With chunk_invariant one tile serves decode and prefill. A short one is the fairest to both, unless a
// taller one brings bf16 instructions, which prefill cannot do without.
constexpr int32_t kSharedRows = 8, kSharedBf16Rows = 16;
// A decode tile on AMX costs less than two of vectors, however few of its rows are real.
constexpr int32_t kMostVectorRows = 4, kAmxRows = 16;

bool is_amx(const Kernel &kernel) { return std::strcmp(kernel.target, "amx") == 0; }

// That may share their keys.
int32_t rows_of(const AttentionCall &call, const RequestPlan &plan) {
    return (call.has_lists() ? 1 : plan.request.q_len) * call.group;
}

// The most that a band sees: the last band's, unless positions run past the keys.
int32_t keys_of(const AttentionCall &call, const RequestPlan &plan) {
    if (call.has_lists()) return call.list_keys;
    const int64_t window =
        int64_t{call.window_left} + call.window_right + divide_up(plan.band_rows, call.group);
    const WorkItem all = whole_tile(call, plan.request, 0, 0, 0, rows_of(call, plan), 1);
    return static_cast<int32_t>(std::min<int64_t>(all.blocks, window));
}

double cost_of(const AttentionCall &call, const RequestPlan &plan) {
    const double channels = call.key_dim + call.rope_dim + call.value_dim;
    return channels * plan.run_heads * (plan.band_rows + kLoadRows) * (keys_of(call, plan) + kSetUpKeys);
}

void set_bands(const AttentionCall &call, RequestPlan &plan, int32_t most_rows) {
    const int32_t tile = plan.kernel->rows, tiles = divide_up(rows_of(call, plan), tile);
    plan.band_rows = divide_up(tiles, divide_up(tiles, std::max(most_rows / tile, 1))) * tile;
    plan.token_bands = divide_up(rows_of(call, plan), plan.band_rows);
    plan.bands = plan.token_bands * (call.has_lists() ? plan.request.q_len : 1);
}

void set_runs(const AttentionCall &call, RequestPlan &plan, int32_t most_heads) {
    plan.run_heads = divide_up(call.kv_heads, divide_up(call.kv_heads, std::max(most_heads, 1)));
    plan.runs = divide_up(call.kv_heads, plan.run_heads);
}

// The largest tasks that fit the cache.
void cut_coarsely(const AttentionCall &call, RequestPlan &plan) {
    const int32_t row_bytes = key_channels(call) * code_of(*plan.kernel).query_bytes + state_floats(call) * 4;
    set_bands(call, plan, (is_amx(*plan.kernel) ? kAmxTaskBytes : kTaskBytes) / row_bytes);
    // Where the heads of a token or of a page lie side by side, reading them together reads whole pages.
    const bool interleaved = call.paged != 0 || std::abs(call.k.stride[3]) < std::abs(call.k.stride[1]);
    const bool share_keys = call.key_lists.extent[1] <= 1;
    set_runs(
        call, plan,
        interleaved && share_keys && plan.token_bands == 1 ? kTaskBytes / 2 / row_bytes / plan.band_rows : 1);
    plan.pieces = 1;
    plan.cost = cost_of(call, plan);
}

void cut_finely(const AttentionCall &call, RequestPlan &plan, double target) {
    const int32_t keys = keys_of(call, plan);
    const auto excess = [&] { return plan.cost / plan.pieces / target; };
    const auto at_most = [&](double pieces) {
        return static_cast<int32_t>(
            std::clamp<double>(pieces, 1, std::clamp(keys / kLeastPieceKeys, 1, kMostPieces)));
    };
    if (call.batch_invariant != 0) {
        // A prefilled token's keys are never split, so with chunk_invariant a decoded one's may not be.
        if (plan.request.q_len * call.group <= kInvariantRows && call.chunk_invariant == 0)
            plan.pieces = std::clamp(keys / kInvariantPieceKeys, 1, kInvariantPieces);
    } else if (plan.bands == 1 && plan.band_rows <= kLeastBandRows) {
        // Each piece's state is written and joined, so spare pieces are made only if they dwarf that.
        const int32_t worthwhile = keys / (kSpareKeysPerRow * plan.band_rows);
        const double spare = std::min<double>(excess(), worthwhile);
        plan.pieces = at_most(std::ceil(std::max(excess() / kTasksPerThread, spare)));
    }
    if (excess() > 2 && plan.run_heads > 1) {
        set_runs(call, plan, static_cast<int32_t>(std::ceil(plan.run_heads / excess())));
        plan.cost = cost_of(call, plan);
    }
    // A band's keys are split from its own first block, so the bands of a split request must not vary.
    if (excess() > 1 && plan.pieces == 1 && plan.band_rows > kLeastBandRows) {
        set_bands(call, plan, std::max(static_cast<int32_t>(plan.band_rows / excess()), kLeastBandRows));
        plan.cost = cost_of(call, plan);
    }
    if (excess() > 2 && plan.pieces == 1 && call.batch_invariant == 0) plan.pieces = at_most(excess());
    plan.cost /= plan.pieces;
}

void add_tasks(const RequestPlan &plan, std::vector<Task> &tasks) {
    for (int32_t piece = 0; piece < plan.pieces; piece++) {
        const double size =
            plan.tapered ? (plan.start_of(piece + 1) - plan.start_of(piece)) * plan.pieces : 1;
        for (int32_t band = 0; band < plan.bands; band++)
            for (int32_t run = 0; run < plan.runs; run++)
                tasks.push_back({&plan, band, run, piece, plan.cost * size});
    }
}

}  // namespace

int64_t rows_to_choose_by(const KernelSet &kernels, const AttentionCall &call, int64_t tokens,
                          const char *forced) {
    if (call.has_lists() || call.chunk_invariant == 0) {
        const int64_t rows = (call.has_lists() ? 1 : tokens) * call.group;
        const bool pads =
            kMostVectorRows < rows && rows < kAmxRows && kernels.targets.front() == "amx" &&
            code_of(choose_kernel(kernels, call, kAmxRows, forced)).reading == Reading::in_two_parts;
        return pads ? kAmxRows : rows;
    }
    const bool in_bf16 = code_of(choose_kernel(kernels, call, kSharedBf16Rows, forced)).packed_bytes == 2;
    return std::max(call.group.value, in_bf16 ? kSharedBf16Rows : kSharedRows);
}

Band RequestPlan::band_of(const AttentionCall &call, const Task &task) const {
    const int32_t first_head = task.run * run_heads, within = task.band % token_bands * band_rows;
    return {first_head, std::min(run_heads, call.kv_heads - first_head),
            task.band / token_bands * call.group + within,
            std::min(band_rows, rows_of(call, *this) - within)};
}

double RequestPlan::start_of(int32_t piece) const {
    const double even = static_cast<double>(piece) / pieces;
    return tapered ? even * (1 + kTaper * (1 - even)) : even;
}

void Plan::make(const AttentionCall &call, const KernelSet &kernels, const char *forced,
                int32_t most_threads) {
    requests.clear();
    tasks.clear();
    counters = partial_floats = 0;
    double total = 0;
    for (int32_t index = 0; index < call.lengths.batch && call.kv_heads > 0; index++) {
        RequestPlan plan{};
        plan.request = read_request(call, index);
        plan.index = index;
        if (plan.request.q_len == 0) continue;
        const bool as_before = !requests.empty() && requests.back().request.q_len == plan.request.q_len;
        const auto choose = [&] {
            const int64_t rows = rows_to_choose_by(kernels, call, plan.request.q_len, forced);
            return &choose_kernel(kernels, call, rows, forced);
        };
        plan.kernel = as_before ? requests.back().kernel : choose();
        cut_coarsely(call, plan);
        total += plan.cost * static_cast<double>(plan.tasks());
        requests.push_back(plan);
    }
    threads = static_cast<int32_t>(std::clamp<double>(total / kCostOfThread, 1, most_threads));
    const double target = threads == 1 ? total : std::max(total / (threads * kTasksPerThread), kCostOfThread);
    for (RequestPlan &plan : requests) {
        cut_finely(call, plan, target);
        // Its first piece must still be well short of one thread's part.
        plan.tapered = call.batch_invariant == 0 && plan.cost * (kTasksPerThread - 1) * threads <= total;
        add_tasks(plan, tasks);
        if (plan.pieces == 1) continue;
        plan.first_counter = counters;
        plan.first_partial = partial_floats;
        counters += plan.tasks();
        partial_floats += plan.tasks() * plan.state_rows() * state_floats(call);
    }
    // A request's bands stay together, as they read the same keys. Under a causal mask the last is the
    // longest.
    std::sort(tasks.begin(), tasks.end(), [](const Task &one, const Task &other) {
        return std::tie(other.cost, one.plan->index, other.band, one.run, one.piece) <
               std::tie(one.cost, other.plan->index, one.band, other.run, other.piece);
    });
    threads = static_cast<int32_t>(std::clamp<size_t>(tasks.size(), 1, threads));
}

}  // namespace halation::internal
