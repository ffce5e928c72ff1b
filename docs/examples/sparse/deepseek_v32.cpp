// One layer of DeepSeek V3.2, on the 16 heads of one shard: append a chunk of new tokens to the MLA cache and
// to the indexer's, select each token's keys, and attend to those. It is checked against a mask of the same
// keys.
#include <numeric>

#include "support.hpp"

namespace {

constexpr int32_t kHeads = 16, kLatent = 512, kRope = 64;
constexpr int32_t kIndexHeads = 64, kIndexDim = 128, kTopK = 2048;
constexpr int32_t kPage = 64, kPages = 80, kLength = 5000, kNewTokens = 3;

// Both caches use one page table. Here the request's pages run backwards.
int32_t page_of(int32_t key) { return kPages - 1 - key / kPage; }

halation_tensor mask_of(example::Device &device, const halation_tensor &lists) {
    const std::vector<int32_t> keys = device.read<int32_t>(lists);
    std::vector<uint8_t> shown(size_t{kNewTokens} * kLength);
    for (size_t n = 0; n < keys.size(); n++) shown.at(n / kTopK * kLength + keys[n]) = 1;
    return device.write(device.tensor<uint8_t>(HALATION_BOOL, {1, 1, kNewTokens, kLength}), shown);
}

void run_layer(example::Device &device) {
    std::vector<int32_t> table, slots;
    for (int32_t key = 0; key < kLength; key += kPage) table.push_back(page_of(key));
    for (int32_t key = kLength - kNewTokens; key < kLength; key++)
        slots.push_back(page_of(key) * kPage + key % kPage);

    // 1. Append. The random caches stand for the earlier tokens.
    halation::AppendArgs latents;
    latents.ckv = device.random({kNewTokens, kLatent}, 1);
    latents.kpe = device.random({kNewTokens, kRope}, 2);
    latents.ckv_cache = device.random({kPages, kPage, kLatent}, 3);
    latents.kpe_cache = device.random({kPages, kPage, kRope}, 4);
    latents.slots = device.indices(slots);
    halation::append_kv(latents, device.context);

    // The indexer has no values, so its keys are appended as a latent with no rope.
    halation::AppendArgs index_keys;
    index_keys.ckv = device.random({kNewTokens, kIndexDim}, 5);
    index_keys.ckv_cache = device.random({kPages, kPage, kIndexDim}, 6);
    index_keys.slots = latents.slots;
    halation::append_kv(index_keys, device.context);

    // 2. Select.
    std::vector<float> weights(size_t{kNewTokens} * kIndexHeads);
    std::iota(weights.begin(), weights.end(), -20.F);
    halation::SelectArgs select;
    select.q = device.random({kNewTokens, kIndexHeads, kIndexDim}, 7);
    select.index_weights =
        device.write(device.tensor<float>(HALATION_F32, {kNewTokens, kIndexHeads}), weights);
    select.q_indptr = device.indices({0, kNewTokens});
    select.k_cache = halation::view(index_keys.ckv_cache.data, HALATION_BF16, {kPages, kPage, 1, kIndexDim});
    select.block_table = device.write(device.i32({1, static_cast<int64_t>(table.size())}), table);
    select.kv_lens = device.indices({kLength});
    select.top_k = kTopK;
    select.key_lists = device.i32({kNewTokens, 1, kTopK});
    device.reserve_workspace(select);
    halation::select_keys(select, device.context);

    // 3. Attend.
    halation::AttentionArgs attend;
    attend.q_nope = device.random({kNewTokens, kHeads, kLatent}, 8);
    attend.q_pe = device.random({kNewTokens, kHeads, kRope}, 9);
    attend.q_indptr = select.q_indptr;
    attend.ckv_cache = latents.ckv_cache;
    attend.kpe_cache = latents.kpe_cache;
    attend.block_table = select.block_table;
    attend.kv_lens = select.kv_lens;
    attend.key_lists = select.key_lists;
    attend.set_scale(1 / std::sqrt(192.F));
    attend.out = device.bf16({kNewTokens, kHeads, kLatent});
    device.reserve_workspace(attend);
    halation::mla_decode(attend, device.context);

    halation::AttentionArgs masked = attend;
    masked.key_lists = {};
    masked.mask = mask_of(device, select.key_lists);
    masked.out = device.bf16({kNewTokens, kHeads, kLatent});
    device.reserve_workspace(masked);
    halation::mla_decode(masked, device.context);
    example::expect_close("lists and a mask", device.read(attend.out), device.read(masked.out));
}

}  // namespace

int main() { return example::run(run_layer); }
