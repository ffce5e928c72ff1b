#include "runtime/dispatch.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

#include "runtime/error.h"
#include "runtime/gpu/targets.h"
#include "runtime/kernel_views.h"

namespace halation::internal {
namespace {

// Taller tiles are charged one more: they waste more of a causal diagonal, and deal out less evenly.
constexpr int64_t kMostEvenRows = 128;
// A call of this many rows, over all heads, gives each of a card's processors about eight of the tallest
// tiles.
constexpr int64_t kLargeCallRows = 192 << 10;

constexpr const char *kStaleKernels =
    "; the program's own kernels were compiled with another release of Halation, so build them again";

// What a call asks of a kernel.
struct Demand {
    KernelKind kind;
    int32_t type, key_dim, value_dim, rope_dim;
    uint32_t abilities;
    int64_t rows = 1;
    const char *variant = nullptr;
    const int32_t *variant_types = nullptr;
    int32_t group = 0;
    int64_t keys = kMaxLength;  // that a row sees, on average and at most
    int64_t keys_if_large = 0;  // that a row sees, on average and at least; 0 in a small call
    bool may_skip = false;      // a mask may hide whole blocks
    bool for_any_rows = false;  // the same kernel must serve prefill too
};

// With batch_invariant the shapes must not count, as they change with the batch.
int64_t mean_visible_keys(const AttentionCall &call) {
    const int64_t window = int64_t{call.window_left} + call.window_right + 1, keys = call.lengths.max_kv_len;
    if (call.batch_invariant != 0) return window;
    return std::min(
        window, call.window_right == 0 ? keys - std::min<int64_t>(call.lengths.max_q_len, keys) / 2 : keys);
}

// A page table may have room for far more keys than its requests hold, so this goes by their queries too.
int64_t keys_if_large(const AttentionCall &call) {
    const int64_t tokens = call.lengths.total_tokens;
    if (call.batch_invariant != 0 || tokens * call.group * call.kv_heads < kLargeCallRows) return 0;
    return std::min(mean_visible_keys(call), tokens / call.lengths.batch / (call.window_right == 0 ? 2 : 1));
}

Demand demand_of(const KernelSet &set, const AttentionCall &call, int64_t rows) {
    return {KernelKind::attention,
            set.rules.scales_queries_in_f32 && call.q_scale.data != nullptr ? HALATION_F32 : call.type,
            call.key_dim,
            call.value_dim,
            call.rope_dim,
            needed_abilities(call),
            rows,
            call.variant,
            call.variant_types,
            call.group,
            mean_visible_keys(call),
            keys_if_large(call),
            call.mask_type != HALATION_DTYPE_NONE && !call.has_lists(),
            call.chunk_invariant != 0};
}

std::string describe(const Demand &demand) {
    constexpr std::array<const char *, 4> kTypes{"", "bf16", "f16", "f32"};
    std::string words = text(kTypes.at(demand.type), ", head dimension ", demand.key_dim);
    if (demand.rope_dim > 0) words += text("+", demand.rope_dim);
    if (demand.value_dim != demand.key_dim) words += text("/", demand.value_dim);
    for (const Feature &feature : kFeatures)
        if ((demand.abilities & feature.ability) != 0) words += text(", ", feature.description);
    return demand.variant != nullptr ? text(words, ", variant '", demand.variant, "'") : words;
}

// Null if the kernel can serve the demand.
const char *obstacle(const Kernel &kernel, const Demand &demand) {
    if (kernel.kind != demand.kind) return "this operation";
    if (kernel.type != demand.type) return "this type";
    if (kernel.rope_dim != demand.rope_dim) return demand.rope_dim > 0 ? "MLA" : "anything but MLA";
    // A merge works through the channels a tile at a time.
    if (kernel.kind != KernelKind::merge_states &&
        (kernel.key_dim < demand.key_dim || kernel.value_dim < demand.value_dim))
        return "this head dimension";
    if (const uint32_t lacking = demand.abilities & ~kernel.abilities; lacking != 0)
        for (const Feature &feature : kFeatures)
            if ((lacking & feature.ability) != 0) return feature.description;
    if (kernel.dim_multiple > 1 && (demand.key_dim % kernel.dim_multiple != 0 ||
                                    (demand.rope_dim == 0 && demand.value_dim % kernel.dim_multiple != 0)))
        return "a head dimension that its format cannot pack";
    if (kernel.variant == nullptr && demand.variant == nullptr) return nullptr;
    if (kernel.variant == nullptr || demand.variant == nullptr ||
        std::strcmp(kernel.variant, demand.variant) != 0)
        return "this variant";
    return std::equal(kernel.variant_types, kernel.variant_types + kMaxVariantTensors, demand.variant_types)
               ? nullptr
               : "variant_tensors of this number and type";
}

ptrdiff_t rank_of(const Kernel &kernel, const KernelSet &set) {
    return std::find(set.targets.begin(), set.targets.end(), kernel.target) - set.targets.begin();
}

std::vector<std::vector<const Kernel *>> by_target(const std::vector<const Kernel *> &kernels,
                                                   const KernelSet &set) {
    std::vector<std::vector<const Kernel *>> groups(set.targets.size());
    for (const Kernel *kernel : kernels) groups[rank_of(*kernel, set)].push_back(kernel);
    return groups;
}

int64_t padded_work(const Kernel &kernel, const Demand &demand, const DispatchRules &rules) {
    const int64_t rows = std::max(kernel.rows, 1);
    const int64_t tiles =
        (std::max<int64_t>(demand.rows, 1) + rows - 1) / rows + (rows > kMostEvenRows ? 1 : 0);
    // Short runs of keys take longer to start and end than to load. A small call hides less of that.
    const int64_t suited_keys = demand.keys_if_large > 0 ? kernel.suited_keys : kernel.suited_keys * 3 / 2;
    const bool suits = demand.rows > kMostNarrowRows && suited_keys > 0 &&
                       (demand.keys <= suited_keys || (demand.abilities & kKeyRanges) != 0);
    // A tall kernel's bound is where it beats the others that have its options. With grouped heads its tile
    // spans fewer tokens, and wastes less of a causal diagonal.
    const bool is_too_small =
        kernel.least_keys > 0 && (demand.keys_if_large * std::min(demand.group, 4) < kernel.least_keys ||
                                  (kernel.abilities & ~demand.abilities & kSoftcap) != 0);
    const bool wastes_blocks = demand.may_skip && (kernel.abilities & kSkipping) == 0;
    return tiles * ((suits ? 0 : rules.load_cost) + rows) * (kernel.key_dim + kernel.value_dim) *
           ((kernel.abilities & kUnaligned) != 0 ? 3 : 1) *
           ((kernel.abilities & kAnyFormat) != 0 ? rules.any_format_cost : 1) *
           (is_too_small || wastes_blocks ? 2 : 1);
}

// Earlier targets win, then less work, then a kernel whose tiles share their loads, then one with no idle
// code for sparse calls, then the more specialized one, then the earlier entry.
const Kernel *cheapest(const std::vector<std::vector<const Kernel *>> &groups, const DispatchRules &rules,
                       const Demand &demand) {
    for (const std::vector<const Kernel *> &of_one_target : groups) {
        const Kernel *best = nullptr;
        std::tuple<int64_t, bool, int, int> least;
        for (const Kernel *kernel : of_one_target) {
            // Most fail these two tests, and this loop is much of a GPU call's time on the host.
            if (kernel->type != demand.type || (demand.abilities & ~kernel->abilities) != 0 ||
                kernel->format != nullptr || obstacle(*kernel, demand) != nullptr)
                continue;
            const uint32_t idle = kernel->abilities & ~demand.abilities & (kKeyLists | kKeyRanges);
            const bool reloads = rules.prefill_shares_loads && kernel->kind == KernelKind::attention &&
                                 (demand.rows > kernel->rows || demand.for_any_rows) &&
                                 rules.is_for_decode(*kernel);
            const std::tuple cost{padded_work(*kernel, demand, rules), reloads, __builtin_popcount(idle),
                                  __builtin_popcount(kernel->abilities)};
            if (best == nullptr || cost < least) std::tie(best, least) = std::tie(kernel, cost);
        }
        if (best != nullptr) return best;
    }
    return nullptr;
}

// The profile's kernel for the calls that `usual` would run, or else `usual`.
const Kernel *after_tuning(const KernelSet &set, const Kernel *usual, const Demand &demand) {
    if (usual == nullptr) return nullptr;
    const auto order_of = [&](const Kernel &kernel) {
        return std::pair(rank_of(kernel, set), __builtin_popcount(kernel.abilities));
    };
    const Kernel *best = nullptr;
    for (const auto &[kernel, key_dim, group, prefill, automatic, line] : set.tuned)
        if (automatic && key_dim == demand.key_dim && group == demand.group &&
            prefill == (demand.rows > kMostNarrowRows) && may_replace(kernel->target, usual->target) &&
            ((kernel->abilities ^ usual->abilities) & kUnaligned) == 0 &&
            obstacle(*kernel, demand) == nullptr && (best == nullptr || order_of(*kernel) < order_of(*best)))
            best = kernel;
    return best != nullptr ? best : usual;
}

// A program's own kernel takes over from a built-in one of its kind of tile and no smaller dimensions.
const Kernel *best_for(const KernelSet &set, const Demand &demand) {
    const Kernel *built_in = after_tuning(set, cheapest(set.built_in_by_target, set.rules, demand), demand);
    if (set.registered.empty()) return built_in;
    const auto is_for_decode = [&](const Kernel *kernel) {
        return kernel->kind == KernelKind::attention && set.rules.is_for_decode(*kernel);
    };
    std::vector<const Kernel *> rivals;
    for (const Kernel *own : set.registered)
        if (built_in == nullptr ||
            (is_for_decode(own) == is_for_decode(built_in) && own->key_dim <= built_in->key_dim &&
             own->value_dim <= built_in->value_dim))
            rivals.push_back(own);
    const Kernel *own = cheapest(by_target(rivals, set), set.rules, demand);
    return own != nullptr ? own : built_in;
}

[[noreturn]] void refuse(const KernelSet &set, const Demand &demand) {
    const std::string problem =
        text("no ", set.targets.front(), " kernel in this build takes ", describe(demand));
    if (demand.variant != nullptr) {
        for (const Kernel *kernel : set.all()) {
            Demand as_declared = demand;
            as_declared.variant_types = kernel->variant_types;
            if (obstacle(*kernel, as_declared) == nullptr)
                fail(HALATION_UNSUPPORTED,
                     "variant_tensors differ in number or type from those that variant '", demand.variant,
                     "' declares");
        }
        fail(HALATION_UNSUPPORTED, problem,
             has_set_kernels_aside() ? kStaleKernels : "; to build one, use halation_add_kernels");
    }
    for (const OmittedKernel &omitted : omitted_kernels())
        if (std::count(set.targets.begin(), set.targets.end(), omitted.kernel.target) != 0 &&
            obstacle(omitted.kernel, demand) == nullptr)
            fail(HALATION_UNSUPPORTED, problem, "; to build one, ", omitted.option);
    fail(HALATION_UNSUPPORTED, problem);
}

const Kernel &choose(const KernelSet &set, const Demand &demand, const char *forced) {
    if (forced == nullptr) {
        const Kernel *best = best_for(set, demand);
        if (best == nullptr) refuse(set, demand);
        return *best;
    }
    for (const Kernel *kernel : set.all()) {
        if (std::strcmp(kernel->name, forced) != 0) continue;
        if (const char *problem = obstacle(*kernel, demand))
            fail(HALATION_UNSUPPORTED, "kernel ", forced, " does not take ", problem, "; the call has ",
                 describe(demand));
        return *kernel;
    }
    fail(HALATION_INVALID_ARGUMENT, "kernel is '", forced, "', but this ", set.targets.front(),
         " device has none of that name; halation_kernel_name lists them",
         has_set_kernels_aside() ? kStaleKernels : "");
}

}  // namespace

KernelSet::KernelSet(std::vector<std::string> targets, KernelTable table, DispatchRules rules)
    : targets(std::move(targets)), rules(rules) {
    const auto runnable = [&](KernelTable from) {
        std::vector<const Kernel *> kept;
        std::copy_if(from.kernels, from.kernels + from.count, std::back_inserter(kept),
                     [&](const Kernel *kernel) {
                         return std::count(this->targets.begin(), this->targets.end(), kernel->target) != 0;
                     });
        return kept;
    };
    built_in = runnable(table);
    built_in_by_target = by_target(built_in, *this);
    registered = runnable(registered_kernels());
    // A simulator brings its own table, and cannot run the profile's code.
    if (table.kernels != built_in_kernels().kernels) return;
    for (const TunedKernel &one : tuned_kernels())
        if (!runnable({&one.kernel, 1}).empty()) tuned.push_back(one);
}

std::vector<const Kernel *> KernelSet::all() const {
    std::vector<const Kernel *> kernels = registered;
    kernels.insert(kernels.end(), built_in.begin(), built_in.end());
    for (const TunedKernel &one : tuned)
        if (std::count(kernels.begin(), kernels.end(), one.kernel) == 0) kernels.push_back(one.kernel);
    return kernels;
}

std::vector<const Kernel *> KernelSet::choosable() const {
    const auto is_outranked = [&](const Kernel *kernel) {
        const Demand most{kernel->kind,      kernel->type,     kernel->key_dim,
                          kernel->value_dim, kernel->rope_dim, kernel->abilities};
        return kernel->format == nullptr && std::count(built_in.begin(), built_in.end(), kernel) != 0 &&
               std::any_of(built_in.begin(), built_in.end(), [&](const Kernel *other) {
                   return other->format == nullptr && rank_of(*other, *this) < rank_of(*kernel, *this) &&
                          obstacle(*other, most) == nullptr;
               });
    };
    std::vector<const Kernel *> kernels = all();
    kernels.erase(std::remove_if(kernels.begin(), kernels.end(), is_outranked), kernels.end());
    return kernels;
}

const Kernel &choose_kernel(const KernelSet &set, const AttentionCall &call, int64_t rows,
                            const char *forced) {
    return choose(set, demand_of(set, call, rows), forced);
}

const Kernel &choose_kernel(const KernelSet &set, const SelectCall &call, const char *forced) {
    return choose(
        set, {KernelKind::select_keys, call.type, call.key_dim, 0, 0, needed_abilities(call), call.group},
        forced);
}

const Kernel &choose_kernel(const KernelSet &set, const MergeCall &call, const char *forced) {
    return choose(set, {KernelKind::merge_states, call.type, call.value_dim, call.value_dim, 0, 0}, forced);
}

const Kernel &choose_kernel(const KernelSet &set, const AppendCall &call, const char *forced) {
    const uint32_t cache = needs_any_format(call) ? kAnyFormat | (call.blocked != 0 ? kBlockedLayout : 0U)
                           : has_fp8_cache(call)  ? kFp8Cache
                                                  : kSameTypeCache;
    return choose(set, {KernelKind::append_kv, call.type, call.key_dim, call.value_dim, 0, cache}, forced);
}

const Kernel &choose_kernel(const KernelSet &set, const ConvertCall &call) {
    return choose(set, {KernelKind::convert_rows, call.type, call.channels, 0, 0, 0}, nullptr);
}

const Kernel *any_kernel_for(const KernelSet &set, const AttentionCall &call, const char *forced) {
    const Demand demand = demand_of(set, call, 1);
    const auto first_in = [&](const std::vector<const Kernel *> &kernels) -> const Kernel * {
        for (const Kernel *kernel : kernels)
            if ((forced != nullptr ? std::strcmp(kernel->name, forced) == 0 : kernel->format == nullptr) &&
                obstacle(*kernel, demand) == nullptr)
                return kernel;
        return nullptr;
    };
    if (forced != nullptr) return first_in(set.all());
    const Kernel *built_in = first_in(set.built_in);
    return built_in != nullptr ? built_in : first_in(set.registered);
}

std::string reason_for(const KernelSet &set, const Kernel &kernel, const AttentionCall &call, int64_t rows,
                       const char *forced) {
    if (forced != nullptr) return "the caller named it";
    const bool own = std::count(set.registered.begin(), set.registered.end(), &kernel) != 0;
    const bool usual = std::count(set.built_in.begin(), set.built_in.end(), &kernel) != 0;
    return text(own     ? "the program's own kernel"
                : usual ? "the least work"
                        : "the tuning profile's choice",
                " for ", rows, " query rows on each KV head (tiles of ", kernel.rows, " rows by ",
                kernel.key_block, " keys) with ", describe(demand_of(set, call, rows)));
}

}  // namespace halation::internal
