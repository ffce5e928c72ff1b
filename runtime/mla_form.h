// Keys whose first channels are also the values are MLA's, however a call spells them. MLA's kernels load
// such a row once for both products.
#pragma once
#include "runtime/abi/head_dims.h"
#include "runtime/dispatch.h"

namespace halation::internal {

// Takes the last kRopeDim channels off a view whose innermost dimension is channels, and returns them.
template <int Rank>
View<Rank> split_off_rope(View<Rank> &rows, int64_t element_bytes) {
    View<Rank> rope = rows;
    rows.extent[0] -= kRopeDim;
    rope.extent[0] = kRopeDim;
    if (rows.data != nullptr) rope.data = static_cast<char *>(rows.data) + rows.extent[0] * element_bytes;
    return rope;
}

// Turns a cache whose values are its keys' first channels into a latent and a rope. value_dim stays.
void split_keys(Cache &cache);

// True if the shapes and strides are MLA's, so that only V's address decides whether it is a view of K.
bool may_have_mla_form(const AttentionCall &call);

// The call in MLA's form, if V is such a view and a kernel takes that form. Otherwise the call as it is.
// Of tensors that are not allocated yet, V is taken for a view if it is narrower than K.
AttentionCall fastest_form(const KernelSet &set, const AttentionCall &call, const char *forced);

// The forms that a workspace must cover, so that its size depends on no address.
std::vector<AttentionCall> possible_forms(const KernelSet &set, const AttentionCall &call,
                                          const char *forced);

}  // namespace halation::internal
