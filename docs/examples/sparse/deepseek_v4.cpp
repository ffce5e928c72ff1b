// A decode step of DeepSeek V4, whose token sees a window of its own cache and chosen entries of a second,
// compressed one. That is a call for each cache and a merge. Here the two caches are halves of one buffer, so
// that a single call with one list can check them.
#include <numeric>

#include "support.hpp"

namespace {

constexpr int32_t kHeads = 64, kLatent = 448, kRope = 64, kDim = kLatent + kRope;
constexpr int32_t kWindow = 128, kChosen = 512, kPage = 64, kPages = 50, kLength = 3000;

// Pages `first` to `first + count` of a cache.
halation_tensor pages_of(halation_tensor cache, int64_t first, int64_t count) {
    cache.data = static_cast<example::Bf16 *>(cache.data) + first * cache.strides[0];
    cache.shape[0] = count;
    return cache;
}

void run_layer(example::Device &device) {
    const auto attend = [&](halation::AttentionArgs &args) {
        args.out = device.bf16({1, kHeads, kDim});
        args.lse = device.tensor<float>(HALATION_F32, {1, kHeads});
        device.reserve_workspace(args);
        halation::mla_decode(args, device.context);
    };
    const auto as_list = [&](const std::vector<int32_t> &keys) {
        return device.write(device.i32({1, 1, static_cast<int64_t>(keys.size())}), keys);
    };
    halation::AttentionArgs common;
    common.q_nope = device.random({1, kHeads, kLatent}, 1);
    common.q_pe = device.random({1, kHeads, kRope}, 2);
    common.rope_is_value = 1;
    common.set_scale(1 / std::sqrt(float{kDim}));
    const halation_tensor latents = device.random({int64_t{2} * kPages, kPage, kLatent}, 3),
                          ropes = device.random({int64_t{2} * kPages, kPage, kRope}, 4),
                          sinks = device.random({kHeads}, 5);

    // The window, through a page table. Only one of the calls has the sinks.
    std::vector<int32_t> table(kPages);
    std::iota(table.begin(), table.end(), 0);
    halation::AttentionArgs recent = common;
    recent.ckv_cache = pages_of(latents, 0, kPages);
    recent.kpe_cache = pages_of(ropes, 0, kPages);
    recent.block_table = device.write(device.i32({1, kPages}), table);
    recent.kv_lens = device.indices({kLength});
    recent.window_left = kWindow - 1;
    recent.sinks = sinks;
    attend(recent);

    // The compressed cache, by slot. A model gets these from its indexer.
    std::vector<int32_t> slots(kChosen);
    for (int32_t n = 0; n < kChosen; n++) slots[n] = n * 7 % (kLength / 4);
    halation::AttentionArgs chosen = common;
    chosen.ckv_cache = pages_of(latents, kPages, kPages);
    chosen.kpe_cache = pages_of(ropes, kPages, kPages);
    chosen.key_lists = as_list(slots);
    chosen.causal = 0;
    attend(chosen);

    halation::MergeArgs merge;
    merge.outs = merge.out = recent.out;
    merge.lses = recent.lse;
    merge.other_out = chosen.out;
    merge.other_lse = chosen.lse;
    halation::merge_states(merge, device.context);

    for (int32_t &slot : slots) slot += kPages * kPage;
    for (int32_t key = kLength - kWindow; key < kLength; key++) slots.push_back(key);
    halation::AttentionArgs both = chosen;
    both.ckv_cache = latents;
    both.kpe_cache = ropes;
    both.key_lists = as_list(slots);
    both.sinks = sinks;
    attend(both);
    example::expect_close("two calls and one", device.read(merge.out), device.read(both.out));
}

}  // namespace

int main() { return example::run(run_layer); }
