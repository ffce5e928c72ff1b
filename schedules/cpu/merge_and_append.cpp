// cpu_merge and cpu_append. Each run handles one head of one token, with channels along the vector lanes.
#include "generators/cpu/isa.h"
#include "generators/cpu/staging.h"
#include "runtime/abi/head_dims.h"

namespace halation::cpu {
namespace {
using namespace Halide;

constexpr int kLanes = 8;  // 16 bytes of a 16-bit type

void choose_merge(ScheduleContext &context) {
    context.tiling = {1, kAllTerms, Float(32), polynomial_exp2(5)};
    context.channels = context.parameters.integer("channels", 128);
    require_multiple("mix", "channels", context.channels, kLanes);
}

void apply_merge(MergeStates &merge, ScheduleContext &context) {
    fold_all_terms(merge.softmax, merge.states, kLanes);
    for (Func f : {merge.softmax.block_mix, merge.softmax.mix}) f.bound_storage(d, context.channels);
    for (Func f : {merge.normalized.log_total, merge.normalized.factor}) f.compute_root();
    Scatter &out = merge.outputs.front();
    out.output.update().allow_race_conditions().vectorize(out.over.x, kLanes);
}

void choose_append(ScheduleContext &context) {
    context.tiling.rows = 1;
    context.spec.general = true;
    context.spec.key_dim = internal::widest_key_for(context.spec.key_dim);
}

void apply_append(AppendKv &append, ScheduleContext &context) {
    const CacheInputs &cache = append.cache;
    const Expr longest = max(cache.key_dim.count, append.new_v_dim);
    const int most = (context.spec.key_dim + kLanes - 1) / kLanes * kLanes;
    const Expr channels = (longest + kLanes - 1) / kLanes * kLanes;
    for (Func f : {append.key, append.value})
        f.compute_root().bound_storage(d, most).bound_storage(i, 1).vectorize(d, kLanes,
                                                                              TailStrategy::RoundUp);
    if (append.key_scale.defined()) {
        for (Func f : {append.key_reach, append.value_reach}) {
            shorten(f, channels);
            f.compute_root().update().atomic().vectorize(append.rd, kLanes);
        }
        for (Func f : {append.key_scale, append.value_scale}) f.compute_root();
    }
    const auto vectorize_where = [&](Scatter &written, const Expr &dense) {
        shorten(written.output, channels);
        written.output.update().specialize(dense).allow_race_conditions().vectorize(written.over.x, kLanes);
    };
    vectorize_where(append.outputs[0], cache.key_run == internal::kNoWindow);
    vectorize_where(append.outputs[1], append.outputs[1].output.output_buffer().dim(0).stride() == 1);
}

void choose_any_append(ScheduleContext &context) {
    context.spec.key_dim = internal::widest_key_for(context.spec.key_dim);
    context.channels = 1;
}

void apply_scales(FitScales &fit, ScheduleContext &context) {
    const Expr channels = (fit.cache.key_dim.count + kLanes - 1) / kLanes * kLanes;
    fit.size.compute_root()
        .bound_storage(d, context.spec.key_dim)
        .vectorize(d, kLanes, TailStrategy::RoundUp);
    for (Func f : {fit.reach, fit.block_reach}) {
        shorten(f, channels);
        f.update().atomic().vectorize(fit.rd, kLanes);
    }
    for (Func f : {fit.reach, fit.scale}) f.compute_root();
    fit.block_reach.compute_at(fit.block_scales, fit.over.y);
}

// In a loop over one group's bytes, the compiler finds the group's step only once.
void apply_codes(WriteCodes &write, ScheduleContext &context) {
    write.quotient.compute_root()
        .bound_storage(d, context.spec.key_dim)
        .vectorize(d, kLanes, TailStrategy::GuardWithIf);
    const RVar group("r_group"), byte("r_byte");
    for (int n = 0; n < internal::kStorages; n++)
        write.codes.update()
            .specialize(FormatInputs::of_keys().storage == n)
            .split(write.over.y, group, byte, packing_of(internal::Storage{n}).bytes);
    write.codes.update().specialize_fail("no such storage");
}

const Registered<FitScalesSchedule> fit_scales("cpu_append", {choose_any_append, apply_scales});
const Registered<WriteCodesSchedule> write_codes("cpu_append", {choose_any_append, apply_codes});
const Registered<MergeStatesSchedule> merge("cpu_merge", {choose_merge, apply_merge});
const Registered<AppendSchedule> append("cpu_append", {choose_append, apply_append});

}  // namespace
}  // namespace halation::cpu
