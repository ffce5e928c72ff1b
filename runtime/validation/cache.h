// Reads each kind of K and V into the one form of Cache. Attention and append share these.
#pragma once
#include "runtime/abi/head_dims.h"
#include "runtime/validation/argument.h"

namespace halation::internal {

// Rows, which are (token, head) pairs, are numbered in 32 bits with room to round up.
constexpr int64_t kMaxRows = int64_t{1} << 30;

// `type` is that of the queries, or of the new tokens. Each fills all of `cache` but its scales.
void read_dense(Cache &cache, const Argument &k, const Argument &v, int32_t type, int32_t layout);
void read_ragged(Cache &cache, const Argument &k, const Argument &v, int32_t type);
void read_paged(Cache &cache, const Argument &k, const Argument &v, int32_t type, int32_t kv_layout);
// The same with no values: the view of V is that of K.
void read_paged_keys(Cache &cache, const Argument &k, int32_t type, int32_t kv_layout);
// Without kpe, the latent's last channels stand in for a rope that is a value too. A latent that has no
// others becomes an ordinary cache whose V is its K.
void read_latent(Cache &cache, const Argument &ckv, const Argument &kpe, int32_t type);

// Fills the scales of a cache that is otherwise complete. Absent scales stay absent.
void read_scales(Cache &cache, const Argument &k_scale, const Argument &v_scale, int32_t kv_layout);
void read_latent_scales(Cache &cache, const Argument &k_scale, const Argument &v_scale);

void expect_kv_layout(int32_t kv_layout);
// Refuses more rows than kMaxRows. `name` is the tensor to blame.
void expect_rows(const char *name, int64_t tokens, int64_t heads);
// The factor that turns a base-2 logarithm into the caller's base.
float read_lse_base(int32_t lse_base);

}  // namespace halation::internal
