#include "runtime/gpu/partition.h"

#include <algorithm>

namespace halation::internal {
namespace {

// With more rounds of tiles than this, a ragged last round costs less than merging wide tiles would.
constexpr int64_t kMostRoundsToSplit = 4;
// Wider gangs gain no more locality.
constexpr int32_t kWidestGang = 32;
// Reading the lengths of more requests than this would take each CTA longer than an uneven end.
constexpr int32_t kMostSurveyedRequests = 8192;
// An even deal is as quick as stream-K even if its last round is this much of a longer one.
constexpr float kEvenAllowance = 0.89F;
constexpr int32_t kLeastRequestsByUnits = 128;
// With batch_invariant a piece has at least this many keys for each row of its tile. Its state then takes
// about a thousandth of the bytes of its keys.
constexpr int32_t kOwnPieceKeysPerRow = 1024;

// What the shapes say of the tiles that a launch serves, over all heads.
struct Tiles {
    int64_t fewest, most, most_of_request;
    int64_t most_blocks;  // of one
};

Tiles tiles_of(const AttentionCall &call, const Kernel &kernel, int32_t most_rows) {
    const Lengths &lengths = call.lengths;
    if (call.has_lists()) {
        const int64_t of_token = int64_t{divide_up(call.group, kernel.rows)} * call.kv_heads;
        return {lengths.total_tokens * of_token, lengths.total_tokens * of_token,
                lengths.max_q_len * of_token, divide_up(call.list_keys, kernel.key_block)};
    }
    const int64_t all_rows = int64_t{lengths.total_tokens} * call.group,
                  of_head = divide_up(most_rows, kernel.rows);
    const int64_t window = int64_t{call.window_left} + call.window_right + kernel.rows;
    return {
        (all_rows + kernel.rows - 1) / kernel.rows * call.kv_heads,
        std::min(of_head * lengths.batch, all_rows / kernel.rows + lengths.batch) * call.kv_heads,
        of_head * call.kv_heads,
        std::min<int64_t>(divide_up(lengths.max_kv_len, kernel.key_block), window / kernel.key_block + 2)};
}

size_t counter_bytes(const Partition &plan) {
    return sizeof(uint64_t) * kCounterStride * (1 + static_cast<size_t>(plan.deal.slots));
}

// The widest gang that divides every request's tiles and leaves at most 3% of the CTAs out.
int32_t widest_gang(int64_t tiles_divisor, int32_t capacity) {
    auto gang = static_cast<int32_t>(std::min<int64_t>({kWidestGang, capacity, tiles_divisor}));
    while (gang > 1 && (tiles_divisor % gang != 0 || capacity % gang * 32 > capacity)) gang--;
    return gang;
}

void allow_splits(Partition &plan, const AttentionCall &call, const Kernel &kernel, const Tiles &tiles,
                  int32_t capacity) {
    const WorkCosts &costs = gpu_code_of(kernel).costs;
    Deal &deal = plan.deal;
    const int32_t tiles_per_token = call.group % kernel.rows == 0 ? call.group / kernel.rows : 1;
    deal.gang = Divisor::of(widest_gang(int64_t{call.kv_heads} * tiles_per_token, capacity));
    const int64_t useful = tiles.most * ((tiles.most_blocks + costs.least_share - 1) / costs.least_share);
    deal.gangs = static_cast<int32_t>(std::min<int64_t>(capacity, useful + deal.gang - 1)) / deal.gang;
    plan.ctas = deal.gangs * deal.gang;
    deal.slots = 2 * plan.ctas;
    deal.surveys = deal.may_split = 1;

    const int64_t all_tiles = tiles.most_of_request * call.lengths.batch;
    // With more tiles than CTAs it is a queue of tickets, which must be found without a survey.
    if (all_tiles > plan.ctas &&
        (kernel.rows > kMostNarrowRows || (call.lengths.q_indptr && deal.by_units == 0)))
        return;
    deal.request_tiles = Divisor::of(static_cast<int32_t>(tiles.most_of_request));
    deal.even_pieces = Divisor::of(static_cast<int32_t>(std::max<int64_t>(plan.ctas / all_tiles, 1)));
    const int64_t pieces = all_tiles * deal.even_pieces, full_rounds = (pieces - 1) / plan.ctas;
    const float last_round =
        static_cast<float>(pieces - full_rounds * plan.ctas) / static_cast<float>(plan.ctas);
    // Stream-K starts later, and gives most CTAs a second piece.
    deal.even_rounds = static_cast<float>(full_rounds) +
                       std::max(last_round, static_cast<float>(costs.busy_percent) / 100) * kEvenAllowance;
    // If that suits the longest that one request can be, it suits a shorter one too.
    const float share =
        static_cast<float>(all_tiles * (tiles.most_blocks + costs.item)) / static_cast<float>(plan.ctas);
    deal.is_surely_even =
        static_cast<int32_t>(call.lengths.batch == 1 &&
                             is_even_enough(deal, costs, static_cast<int32_t>(tiles.most_blocks), share));
}

// Every ticket has a slot, so the workspace grows with the keys that the call's tables can reach.
void allow_own_pieces(Partition &plan, const AttentionCall &call, const Kernel &kernel, const Tiles &tiles,
                      int32_t capacity) {
    const int32_t blocks = divide_up(kOwnPieceKeysPerRow * kernel.rows, kernel.key_block);
    int64_t tickets = tiles.most * std::min<int64_t>(tiles.most_blocks / blocks, kMostOwnPieces);
    // Requests divide a CSR table or ragged keys among them.
    if (call.lengths.kv_indptr && call.lengths.max_kv_len < kMaxLength)
        tickets = std::min(
            tickets, tiles.most + tiles.most_of_request *
                                      (call.lengths.max_kv_len / kernel.key_block + call.lengths.batch) /
                                      blocks);
    if (tiles.most_blocks < 2 * int64_t{blocks} || tickets == 0) return;
    plan.deal.own_piece_blocks = blocks;
    plan.deal.slots = static_cast<int32_t>(std::min<int64_t>(tickets, kMaxLength));
    plan.deal.surveys = 1;
    plan.ctas = std::min(plan.deal.slots, capacity);
}

}  // namespace

Partition partition(const AttentionCall &call, const Kernel &kernel, int32_t capacity, int32_t most_rows) {
    const WorkCosts &costs = gpu_code_of(kernel).costs;
    const Lengths &lengths = call.lengths;
    const Tiles tiles = tiles_of(call, kernel, most_rows);
    const bool narrow = kernel.rows <= kMostNarrowRows;
    const bool are_short = narrow && most_rows <= kMostNarrowRows;
    const bool is_vast = are_short && lengths.batch > kMostSurveyedRequests;

    Partition plan;
    // Even with no tiles there are spare rows to clear.
    plan.ctas = static_cast<int32_t>(std::clamp<int64_t>(tiles.most, 1, capacity));
    plan.deal.gang = Divisor::of(1);
    plan.deal.gangs = plan.ctas;
    plan.deal.surveys = static_cast<int32_t>(lengths.q_indptr && !is_vast);
    plan.deal.by_units =
        static_cast<int32_t>(are_short && lengths.q_indptr &&
                             (lengths.batch >= kLeastRequestsByUnits || most_rows <= kernel.rows));
    if (call.batch_invariant != 0) {
        if (are_short && call.chunk_invariant == 0 && !call.has_lists())
            allow_own_pieces(plan, call, kernel, tiles, capacity);
    } else if (!is_vast && tiles.most > 0 &&
               tiles.most_blocks + costs.item > costs.least_share + costs.split &&
               (narrow || tiles.fewest < kMostRoundsToSplit * capacity)) {
        allow_splits(plan, call, kernel, tiles, capacity);
    }
    if (may_screen(kernel, call) && tiles.most > 0)
        plan.screen = plan_screen(call, kernel, tiles.most, tiles.most_of_request / call.kv_heads,
                                  tiles.most_blocks, capacity);
    plan.slot_rows = std::min(kernel.rows, most_rows);
    plan.slot_channels = kernel.value_dim;
    const size_t slot_bytes = sizeof(float) * plan.slot_rows * (plan.slot_channels + 2);
    // With a CTA for every tile, no ticket is taken; but a bad q_indptr can make more tiles than the shapes
    // allow.
    const bool uses_workspace = plan.deal.slots > 0 || tiles.most > plan.ctas || lengths.q_indptr;
    plan.workspace_bytes =
        uses_workspace ? counter_bytes(plan) + (slot_bytes * plan.deal.slots + 15) / 16 * 16 : 0;
    plan.workspace_bytes += plan.screen.bytes();
    return plan;
}

void lay_out_workspace(AttentionLaunch &launch, const Partition &plan, void *workspace) {
    launch.deal = plan.deal;
    static_cast<BlockLists &>(launch) =
        plan.screen.placed_at(static_cast<char *>(workspace) + plan.workspace_bytes - plan.screen.bytes());
    launch.counters = static_cast<uint64_t *>(workspace);
    const int32_t rows = plan.slot_rows, channels = plan.slot_channels, slots = plan.deal.slots;
    if (slots == 0) return;
    float *mix = static_cast<float *>(workspace) + counter_bytes(plan) / sizeof(float);
    float *peak = mix + int64_t{slots} * rows * channels;
    launch.partial_mix = {mix, {1, channels, rows * channels}};
    launch.partial_peak = {peak, {1, rows}};
    launch.partial_total = {peak + int64_t{slots} * rows, {1, rows}};
}

}  // namespace halation::internal
