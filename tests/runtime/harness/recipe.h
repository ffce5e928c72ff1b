// Describes an attention call, from which a Case makes the tensors.
#pragma once
#include <functional>
#include <optional>
#include <string>

#include "bench/support/stored.h"
#include "tests/runtime/harness/buffers.h"

namespace halation::tests {

using namespace support::stored;

enum class Keys { dense, ragged, paged, mla };
enum class Scales { none, tensor, head, token };

// The value of every channel and head of a request's nth query or key. Empty: random normal.
using Content = std::function<double(int64_t request, int64_t n)>;

inline Content constant(double value) {
    return [value](int64_t, int64_t) { return value; };
}
// 1, 2, 3 and so on.
inline double counting(int64_t /*request*/, int64_t n) { return static_cast<double>(n + 1); }

// The first key that a token at a position sees, and the one past its last.
using Range = std::function<std::pair<int64_t, int64_t>(int64_t position)>;
// Whether a mask shows a key to a token of a head.
using Pattern = std::function<bool(int64_t head, int64_t position, int64_t key)>;

struct Recipe {
    Keys keys = Keys::paged;
    Numbers kv_lens, q_lens;
    int64_t heads = 4, kv_heads = 2, key_dim = 64, value_dim = 64;
    // MLA: the last channels of key_dim, which kpe_cache holds. If value_dim has them too, the rope is a
    // value.
    int64_t rope_dim = 0;
    int32_t type = HALATION_BF16, fp8 = HALATION_DTYPE_NONE;
    Scales scales = Scales::none;
    double value_scale = 1;     // the size of V's scales
    Stored k_stored, v_stored;  // if they have a type, in place of cache_type()
    // The queries are e4m3fn, and `type` is the result's. Q's scale for each token is also for each head.
    bool fp8_queries = false;
    Scales query_scales = Scales::none;

    std::optional<int32_t> layout;  // set if q is 4-D
    int64_t page = 16;
    bool csr = false;
    int32_t kv_layout = HALATION_KV_NHD;
    bool values_in_runs = false;  // the 5-D form of a blocked V
    bool joined = false;          // MLA's caches are views of one buffer
    bool v_in_k = false;          // V is a view of K's first channels; not for MLA or the blocked layout
    int64_t room = 0;             // the keys that each request has room for; 0 is just enough
    Spacing spacing = Spacing::packed;
    int32_t index_type = HALATION_I32;
    int64_t spare_tokens = 0;     // rows of q after the end of q_indptr
    bool lens_by_indptr = false;  // kv_lens stands beside kv_indptr; ragged keys then have gaps

    bool causal = true, has_lse = true, batch_invariant = false, sinks = false, alibi = false;
    bool chunk_invariant = false;
    int32_t max_q_len = 0;
    int32_t window_left = -1, window_right = -1, lse_base = HALATION_LSE_BASE_E;
    float softcap = 0;
    std::optional<float> scale;
    Numbers positions;
    int32_t mask = HALATION_DTYPE_NONE;
    bool mask_per_request = true, mask_per_head = true, mask_per_token = true;
    bool mask_by_columns = false;          // a key's tokens lie side by side
    int32_t per_head_type = HALATION_F32;  // of the sinks and the slopes
    Pattern pattern;                       // empty: the mask has random biases and holes
    int64_t mask_width = 0;                // 0: a few keys more than the longest request's

    Range range;
    // Lists are random. Some entries are negative, repeated or past the end, and some lists stop early.
    int64_t list_entries = 0, key_run = 1;
    bool lists_per_head = false, list_lens = false;
    bool by_slot = false;  // needs a paged cache, a key_run of 1, and no option that needs positions

    Content q, k, v;
    int64_t seed = 0;
    Numbers identities;  // requests with the same identity have the same numbers; empty: their indices
    bool by_position =
        false;  // a query's numbers, and its row of the mask, follow its position and not its index

    int64_t latent() const { return key_dim - rope_dim; }
    int64_t batch() const { return static_cast<int64_t>(kv_lens.size()); }
    int32_t cache_type() const { return fp8 != HALATION_DTYPE_NONE ? fp8 : type; }
    int32_t query_type() const { return fp8_queries ? HALATION_F8_E4M3FN : type; }
    Stored stored(bool of_keys) const {
        const Stored &given = of_keys ? k_stored : v_stored;
        return given.type != HALATION_DTYPE_NONE ? given : Stored{cache_type()};
    }
    int64_t position(int64_t request, int64_t token) const {
        return token + (positions.empty() ? kv_lens[request] - q_lens[request] : positions[request]);
    }
    int64_t identity(int64_t request) const { return identities.empty() ? request : identities[request]; }
    // What a token's random numbers are drawn by.
    int64_t token_identity(int64_t request, int64_t token) const {
        return by_position ? kv_lens[request] - q_lens[request] + token : token;
    }
    std::string description() const;

    template <class Field, class Value>
    Recipe with(Field Recipe::*field, Value value) const {
        Recipe changed = *this;
        changed.*field = static_cast<Field>(value);
        return changed;
    }
    Recipe queries(const Numbers &lengths) const { return with(&Recipe::q_lens, lengths); }
    Recipe at(const Numbers &first_positions) const { return with(&Recipe::positions, first_positions); }
    Recipe grouped(int64_t query_heads, int64_t key_heads) const {
        return with(&Recipe::heads, query_heads).with(&Recipe::kv_heads, key_heads);
    }
    Recipe dims(int64_t of_keys, int64_t of_values = 0) const {
        return with(&Recipe::key_dim, of_keys).with(&Recipe::value_dim, of_values > 0 ? of_values : of_keys);
    }
    // These two are for MLA.
    Recipe latent_of(int64_t channels, int64_t rope = 64) const {
        return dims(channels + rope, channels).with(&Recipe::rope_dim, rope);
    }
    Recipe rope_as_value() const { return dims(key_dim); }
    Recipe viewing(int64_t of_keys, int64_t of_values) const {
        return dims(of_keys, of_values).with(&Recipe::v_in_k, true);
    }
    Recipe f16() const { return with(&Recipe::type, HALATION_F16); }
    Recipe pages_of(int64_t tokens) const { return with(&Recipe::page, tokens); }
    Recipe in_csr() const { return with(&Recipe::csr, true); }
    Recipe laid_out(int32_t how) const { return with(&Recipe::kv_layout, how); }
    Recipe quantized(int32_t format, Scales how) const {
        return with(&Recipe::fp8, format).with(&Recipe::scales, how);
    }
    Recipe storing(const Stored &of_keys, const Stored &of_values) const {
        return with(&Recipe::k_stored, of_keys).with(&Recipe::v_stored, of_values);
    }
    Recipe storing(const Stored &of_both) const { return storing(of_both, of_both); }
    Recipe with_fp8_queries(Scales how) const {
        return with(&Recipe::fp8, HALATION_F8_E4M3FN)
            .with(&Recipe::fp8_queries, true)
            .with(&Recipe::query_scales, how);
    }
    Recipe non_causal() const { return with(&Recipe::causal, false); }
    Recipe window(int32_t left, int32_t right = -1) const {
        return with(&Recipe::window_left, left).with(&Recipe::window_right, right);
    }
    Recipe masked(int32_t mask_type, const Pattern &shown) const {
        return with(&Recipe::mask, mask_type).with(&Recipe::pattern, shown);
    }
    Recipe ranged(const Range &seen) const { return with(&Recipe::range, seen); }
    Recipe listing(int64_t entries, int64_t run = 1) const {
        return with(&Recipe::list_entries, entries).with(&Recipe::key_run, run);
    }
    Recipe listing_slots(int64_t entries) const {
        return listing(entries).non_causal().with(&Recipe::by_slot, true);
    }
    Recipe holding(const Content &in_q, const Content &in_k, const Content &in_v) const {
        return with(&Recipe::q, in_q).with(&Recipe::k, in_k).with(&Recipe::v, in_v);
    }
    // All logits are 0 and the values count from 1, so a row is the mean number of the keys that it sees.
    Recipe averaging() const { return holding(constant(0), {}, counting); }
};

// Ranges of whole chunks of this many keys.
Range chunks_of(int64_t keys);

// These two start with one query for each request.
Recipe paged(const Numbers &kv_lens);
Recipe mla(const Numbers &kv_lens);
// These two start with a query for each key.
Recipe ragged(const Numbers &kv_lens);
Recipe dense(int64_t batch, int64_t length);

}  // namespace halation::tests
