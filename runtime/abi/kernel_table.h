// What the runtime knows about kernels. The build generates the entries from the kernel list.
#pragma once
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/abi/features.h"
#include "runtime/abi/sparse_keys.h"

namespace halation::internal {

enum class KernelKind : int32_t { attention, merge_states, append_kv, select_keys, convert_rows };

struct Kernel {
    const char *name;
    const char *target;   // "avx2", "sm_90a", "gfx942", ...
    const char *variant;  // null for plain attention
    int32_t variant_types[kMaxVariantTensors];
    KernelKind kind;
    int32_t type;                // a halation_dtype, or HALATION_DTYPE_NONE for any
    int32_t key_dim, value_dim;  // the largest that it takes
    int32_t rope_dim;            // not 0: it is an MLA kernel
    int32_t rows, key_block;     // its tile
    uint32_t abilities;
    const void *code;  // a CpuKernelCode or a GpuKernelCode, by target
    // It is quick to start and end a tile, so it suits prefill whose rows see at most this many keys.
    int32_t suited_keys = 0;
    // A cache format that no dtype names. Such a kernel runs only for a call that names it, and takes the
    // cache as bytes of any FP8 type.
    const char *format = nullptr;
    int32_t dim_multiple = 1;  // head dimensions must be multiples of this
    // If not 0, it is slow to start and end a tile: it suits only large calls, whose rows see this many keys.
    int32_t least_keys = 0;
    // It decodes quickly enough to spare a mixed batch its second launch, up to this many requests times KV
    // heads.
    int32_t mixed_heads = 0;
    Hiding hiding{};  // of its variant
};

// True if a mask or the kernel's variant may hide keys between a row's first and its last.
inline bool may_hide(const Kernel &kernel, const AttentionCall &call) {
    return call.mask_type != HALATION_DTYPE_NONE || kernel.hiding.has_gaps;
}
// True if the kernel can then skip blocks by a screen.
inline bool may_screen(const Kernel &kernel, const AttentionCall &call) {
    return (kernel.abilities & kSkipping) != 0 && !call.has_lists() && may_hide(kernel, call);
}
// True if one screen serves all KV heads.
inline bool heads_share_screens(const Kernel &kernel, const AttentionCall &call) {
    return call.mask.extent[2] <= 1 && !kernel.hiding.by_head;
}
// Of the screens that want their keys side by side, the one for a mask's type.
constexpr MaskForm dense_form_of(int32_t mask_type) {
    return mask_type == HALATION_BOOL  ? MaskForm::bytes
           : mask_type == HALATION_F32 ? MaskForm::words
                                       : MaskForm::halves;
}

struct KernelTable {
    const Kernel *const *kernels;
    size_t count;
};

// Defined by the generated table.
KernelTable built_in_kernels();
// The kernels that the build's options left out, without code, so that a refusal can name the option.
struct OmittedKernel {
    Kernel kernel;
    const char *option;  // such as "add f16 to HALATION_TYPES"
};
std::vector<OmittedKernel> omitted_kernels();

// A line of a tuning profile: a kernel, and the calls that it takes over.
struct TunedKernel {
    const Kernel *kernel;
    int32_t key_dim, group;
    bool prefill;    // for requests of more than kMostNarrowRows rows, or else for the others
    bool automatic;  // false for the tuner's candidates, which run only when they are named
    const char *line;
};
std::vector<TunedKernel> tuned_kernels();

// Kernels are compiled against the runtime's own structs, such as AttentionCall. Raise this in a release
// that changes one.
constexpr int32_t kKernelInterface = 3;

// Kernels that a program built for itself. Call it before main; they win over the built-in ones.
// Those that were compiled for another interface are set aside.
HALATION_API void register_kernels(KernelTable table, int32_t compiled_for);
// What programs of release 0.1 call.
HALATION_API void register_kernels(KernelTable table);
KernelTable registered_kernels();
bool has_set_kernels_aside();

}  // namespace halation::internal
