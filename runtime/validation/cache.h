// Reads each kind of K and V into the one form of Cache. Attention and append share these.
#pragma once
#include "runtime/abi/head_dims.h"
#include "runtime/validation/format.h"

namespace halation::internal {

// Rows, which are (token, head) pairs, are numbered in 32 bits with room to round up.
constexpr int64_t kMaxRows = int64_t{1} << 30;

// `type` is that of the queries, or of the new tokens. Each fills all of `cache` but k_scale and v_scale.
void read_dense(Cache &cache, const Side &k, const Side &v, int32_t type, int32_t layout);
void read_ragged(Cache &cache, const Side &k, const Side &v, int32_t type);
void read_paged(Cache &cache, const Side &k, const Side &v, int32_t type, int32_t kv_layout);
// The same with no values: V is described as K is.
void read_paged_keys(Cache &cache, const Side &k, int32_t type, int32_t kv_layout);
// Without a rope, the latent's last channels stand in for a rope that is a value too. A latent that has no
// others, or that is packed or scaled by blocks, becomes an ordinary cache whose V is its K.
void read_latent(Cache &cache, const Side &latent, const Side &rope, int32_t type);

// Fills the scales of a cache that is otherwise complete. Absent scales stay absent. Without a `kv_layout`
// the keys are not paged, and have no scale for each token.
void read_scales(Cache &cache, const Side &k, const Side &v, std::optional<int32_t> kv_layout);
void read_latent_scales(Cache &cache, const Side &ckv, const Side &kpe);

void expect_kv_layout(int32_t kv_layout);
// Refuses more rows than kMaxRows. `name` is the tensor to blame.
void expect_rows(const char *name, int64_t tokens, int64_t heads);
// The factor that turns a base-2 logarithm into the caller's base.
float read_lse_base(int32_t lse_base);

}  // namespace halation::internal
