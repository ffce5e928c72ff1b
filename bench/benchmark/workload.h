// The shape and options of one benchmark, as bench/workloads.txt and the command line spell them.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/support/stored.h"

namespace halation::benchmarks {

constexpr int64_t kMlaLatentDim = 512, kMlaRopeDim = 64;

enum Scales : int32_t { kTensorScales, kHeadScales, kTokenScales };

struct Workload {
    std::string name;   // a listed workload's code, such as "P5"
    std::string title;  // what it serves, such as "llama-prefill-8k"; may be empty
    std::string description;
    std::vector<int64_t> q_lens, kv_lens;
    int64_t heads = 32, kv_heads = 8;
    int64_t key_dim = 128, value_dim = 128;
    bool mla = false;
    int64_t rope_dim = 0;  // MLA: the channels of key_dim that follow the latent
    bool rope_is_value = false;
    bool v_in_k = false;  // V is a view of K's first channels
    int64_t page = 0;     // 0: dense or ragged keys
    bool csr = false;
    int32_t type = HALATION_BF16;  // of the queries
    support::stored::Stored k_stored, v_stored;
    int32_t scales = kTensorScales;
    std::optional<int32_t> layout;  // set if q is 4-D
    int32_t kv_layout = HALATION_KV_NHD;
    int32_t causal = 1, window = -1, batch_invariant = 0, chunk_invariant = 0;
    float softcap = 0;
    bool sinks = false, alibi = false, lse = false;
    // A token sees only its own chunk of this many keys; and besides its window, the first few.
    int64_t chunk = 0, first_keys = 0;
    int32_t mask = HALATION_DTYPE_NONE;  // if there is one, it says all that, and causality too
    int64_t listed = 0;                  // the keys in each token's list
    bool by_slot = false;
    int32_t top_k = 0;  // if not 0, the work is to select so many keys

    int64_t batch() const { return static_cast<int64_t>(kv_lens.size()); }
    int32_t result_type() const { return support::is_fp8(type) ? HALATION_BF16 : type; }
    int64_t latent_dim() const { return key_dim - rope_dim; }
    bool values_lie_in_keys() const { return mla || v_in_k; }
    bool sees(int64_t position, int64_t key) const;
    // The keys that some query of the request sees.
    int64_t visible_keys(int64_t request) const;
    // Of the visible keys and values, and their scales, read once.
    int64_t cache_bytes() const;
    double flops() const;
};

// Words are separated by spaces or commas. The first may be a listed workload's code or title, and
// the others change it. "batch=1:8:64" gives one workload for each value. Refuses a bad field by name.
std::vector<Workload> parse_workloads(const std::string &specification);

// The text of bench/workloads.txt. The build generates this function.
const char *workload_list();

// A line of the list has a code, a title if it likes, and fields.
std::vector<Workload> listed_workloads(const std::string &list = workload_list());

}  // namespace halation::benchmarks
