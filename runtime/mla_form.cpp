#include "runtime/mla_form.h"

#include <algorithm>
#include <optional>

#include "runtime/validation/argument.h"

namespace halation::internal {
namespace {

// Narrower values have tuned kernels of their own.
constexpr int32_t kLeastLatent = 256;

// What the call would be if V were a view of K. Nothing if no kernel takes that.
std::optional<AttentionCall> as_mla(const KernelSet &set, const AttentionCall &call, const char *forced) {
    if (!may_have_mla_form(call)) return {};
    AttentionCall form = call;
    split_keys(form);
    form.q_rope = split_off_rope(form.q, element_bytes(form.query_type));
    const Kernel *kernel = any_kernel_for(set, form, forced);
    // A packed row's channels are not where its strides say, so it cannot be split.
    if (kernel == nullptr || kernel->dim_multiple > 1) return {};
    return form;
}

}  // namespace

void split_keys(Cache &cache) {
    cache.v = split_off_rope(cache.k, element_bytes(cache.k_format.type));
    cache.key_dim -= kRopeDim;
    cache.rope_dim = kRopeDim;
}

bool may_have_mla_form(const AttentionCall &call) {
    if (call.value_dim < kLeastLatent || call.rope_dim > 0 || call.blocked != 0 || !call.is_uniform())
        return false;
    const bool with_rope = call.key_dim == call.value_dim + kRopeDim && call.value_dim % kRopeDim == 0;
    const bool whole_key = call.key_dim == kMaxValueDim && call.value_dim == kMaxValueDim;
    return (with_rope || whole_key) &&
           std::equal(std::begin(call.k.stride), std::end(call.k.stride), std::begin(call.v.stride));
}

AttentionCall fastest_form(const KernelSet &set, const AttentionCall &call, const char *forced) {
    if (call.v.data != call.k.data || (call.k.data == unallocated() && call.key_dim == call.value_dim))
        return call;
    return as_mla(set, call, forced).value_or(call);
}

std::vector<AttentionCall> possible_forms(const KernelSet &set, const AttentionCall &call,
                                          const char *forced) {
    const std::optional<AttentionCall> mla = as_mla(set, call, forced);
    if (!mla) return {call};
    const bool may_be_view =
        call.v.data == call.k.data || call.k.data == unallocated() || call.v.data == unallocated();
    // A view needs no kernel for separate tensors.
    if (may_be_view && any_kernel_for(set, call, forced) == nullptr) return {*mla};
    return {call, *mla};
}

}  // namespace halation::internal
