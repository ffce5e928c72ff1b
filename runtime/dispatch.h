// Chooses a kernel. A pure function of the call's shapes and the device's kernels.
#pragma once
#include <string>
#include <vector>

#include "runtime/abi/kernel_table.h"

namespace halation::internal {

// How a family of devices weighs attention kernels.
struct DispatchRules {
    // What loading a block of keys costs, in rows of arithmetic. The higher, the taller the tiles.
    int32_t load_cost;
    // Decode kernels and prefill kernels are each slow at the other's work.
    bool (*is_for_decode)(const Kernel &);
    // How many times as long a kernel takes if it learns its formats as it runs.
    int32_t any_format_cost = 1;
    // Queries are multiplied by q_scale as they are loaded, which takes a kernel whose operands hold the
    // product.
    bool scales_queries_in_f32 = false;
    // A prefill kernel loads a block once for several tiles, and a decode kernel once for each.
    bool prefill_shares_loads = false;
};

// The kernels that one device can run.
struct KernelSet {
    std::vector<std::string> targets;  // best first
    std::vector<const Kernel *> built_in, registered;
    std::vector<std::vector<const Kernel *>> built_in_by_target;
    std::vector<TunedKernel> tuned;
    DispatchRules rules;

    KernelSet(std::vector<std::string> targets, KernelTable table, DispatchRules rules);
    std::vector<const Kernel *> all() const;
    // All but the built-in ones that a kernel for a better target can always stand in for.
    std::vector<const Kernel *> choosable() const;
};

// The kernel for requests of `rows` query rows for each KV head, or the one named `forced`.
// Throws HALATION_UNSUPPORTED with the cause, and with the build option that would remove it.
const Kernel &choose_kernel(const KernelSet &set, const AttentionCall &call, int64_t rows,
                            const char *forced);
const Kernel &choose_kernel(const KernelSet &set, const SelectCall &call, const char *forced);
const Kernel &choose_kernel(const KernelSet &set, const MergeCall &call, const char *forced);
const Kernel &choose_kernel(const KernelSet &set, const AppendCall &call, const char *forced);
const Kernel &choose_kernel(const KernelSet &set, const ConvertCall &call);

// Some kernel that can run the call, or null if choose_kernel would throw.
const Kernel *any_kernel_for(const KernelSet &set, const AttentionCall &call, const char *forced);

// Says why choose_kernel chose `kernel`.
std::string reason_for(const KernelSet &set, const Kernel &kernel, const AttentionCall &call, int64_t rows,
                       const char *forced);

}  // namespace halation::internal
