// The Halide::Generator classes. Each binds an algorithm to the schedule that it is given by name.
#include "generators/algorithm/visibility.h"
#include "generators/kernel_generator.h"

namespace halation {
namespace {
using namespace algorithm;

class AttentionGenerator : public KernelGenerator {
protected:
    virtual bool is_mla() const { return false; }

    std::vector<Scatter> build_outputs(ScheduleContext &context) override {
        const Spec &spec = context.spec;
        if (hiding_of_variant(spec).has_gaps) context.spec.abilities |= internal::kSkipping;
        if (is_mla() != (spec.rope_dim > 0))
            throw std::invalid_argument("dims like 512+64 are for the mla_decode generator, and only for it");
        const auto &chosen = choose<AttentionSchedule>("attention");
        AttentionPipeline pipeline = context.stepwise ? one_step(context) : whole_item(context);
        chosen.apply(pipeline, context);
        return pipeline.outputs;
    }

private:
    static AttentionPipeline one_step(const ScheduleContext &context) {
        Stepwise &step = *context.stepwise;
        AttentionInputs in(context.spec, context.tiling);
        in.keys = step.keys(in);
        const Operands operands = step.operands(in);
        AttentionPipeline pipeline(in, operands, step.start(), context.spec, context.tiling);
        pipeline.outputs = step.store(pipeline.softmax.end);
        return pipeline;
    }

    static AttentionPipeline whole_item(ScheduleContext &context) {
        const Spec &spec = context.spec;
        const Tiling &tiling = context.tiling;
        const AttentionInputs in(spec, tiling);
        AttentionPipeline pipeline(in, read_operands(in, spec, tiling), State::empty(), spec, tiling);
        context.tiles.rows_are_independent = in.chunk_invariant != 0;
        const State &end = pipeline.softmax.end;
        pipeline.normalized = finish_attention(end, in, spec, tiling);
        const Expr first = first_channel(in, spec);
        pipeline.outputs =
            store_result(*pipeline.normalized, in, spec, in.partial < 0, first, spec.value_dim, tiling.rows);
        for (const Scatter &state : store_state(end, in, spec, first, tiling.rows))
            pipeline.outputs.push_back(state);
        return pipeline;
    }
};

class FlashAttention : public AttentionGenerator {
    bool is_paged() const override { return false; }
};

class PagedAttention : public AttentionGenerator {};

class MlaDecode : public AttentionGenerator {
    bool is_mla() const override { return true; }
};

class SelectGenerator : public KernelGenerator {
    std::vector<Scatter> build_outputs(ScheduleContext &context) override {
        const auto &chosen = choose<SelectSchedule>("select_keys");
        const Spec &spec = context.spec;
        const Tiling &tiling = context.tiling;
        const AttentionInputs in(spec, tiling);
        Stepwise *step = context.stepwise.get();
        SelectPipeline p(in, step != nullptr ? step->operands(in) : read_operands(in, spec, tiling), spec,
                         tiling);
        p.is_first_token = in.q_len == 1;
        if (step != nullptr) {
            p.output = step->add_scores(p.score);
        } else {
            const RDom &r = p.over = RDom(0, tiling.key_block, 0, in.blocks, "r");
            p.output = Func("scores");
            p.output(j, i) = Halide::undef<float>();
            p.output(in.first_key + r.y * tiling.key_block + r.x, Param<int>("score_row")) =
                p.score(r.x, r.y);
            describe_tensor(p.output.output_buffer(), 0);
        }
        chosen.apply(p, context);
        return {Scatter(p.output)};
    }
};

// A tile of tiling.rows rows, and tiling.key_block groups of keys.
class ScreenGenerator : public KernelGenerator {
    std::vector<Scatter> build_outputs(ScheduleContext &context) override {
        const auto &chosen = choose<ScreenSchedule>("screen_keys");
        const auto form = static_cast<internal::MaskForm>(context.parameters.integer("form", 0));
        KeyScreen screen(context.spec, context.tiling.rows, form, true, context.tiling.key_block,
                         context.channels);
        chosen.apply(screen, context);
        return screen.outputs;
    }
};

class MergeSplitsGenerator : public KernelGenerator {
    std::vector<Scatter> build_outputs(ScheduleContext &context) override {
        const auto &chosen = choose<MergeSplitsSchedule>("merge_splits");
        MergeSplits merge(AttentionInputs(context.spec, context.tiling), context.spec, context.tiling,
                          context.channels);
        chosen.apply(merge, context);
        return merge.outputs;
    }
};

class MergeStatesGenerator : public KernelGenerator {
    std::vector<Scatter> build_outputs(ScheduleContext &context) override {
        const auto &chosen = choose<MergeStatesSchedule>("merge_states");
        MergeStates merge(context.spec.type, context.tiling, context.channels);
        chosen.apply(merge, context);
        return merge.outputs;
    }
};

class AppendGenerator : public KernelGenerator {
    std::vector<Scatter> build_outputs(ScheduleContext &context) override {
        const auto &chosen = choose<AppendSchedule>("append_kv");
        AppendKv append(context.spec);
        chosen.apply(append, context);
        return append.outputs;
    }
};

// With the parameter codes=1, the second of the two pipelines.
class AppendAnyGenerator : public KernelGenerator {
    std::vector<Scatter> build_outputs(ScheduleContext &context) override {
        if (context.parameters.integer("codes", 0) == 0) {
            const auto &chosen = choose<FitScalesSchedule>("append_any");
            FitScales fit(context.spec);
            chosen.apply(fit, context);
            return fit.outputs;
        }
        const auto &chosen = choose<WriteCodesSchedule>("append_any");
        WriteCodes write(context.spec, context.channels);
        chosen.apply(write, context);
        return {Scatter(write.codes)};
    }
};

class ConvertGenerator : public KernelGenerator {
    std::vector<Scatter> build_outputs(ScheduleContext &context) override {
        const auto &chosen = choose<ConvertSchedule>("convert_rows");
        ConvertRows convert(context.spec);
        chosen.apply(convert, context);
        return convert.outputs;
    }
};

const auto flash_attention = KernelGenerator::enrol<FlashAttention>("flash_attention");
const auto paged_attention = KernelGenerator::enrol<PagedAttention>("paged_attention");
const auto mla_decode = KernelGenerator::enrol<MlaDecode>("mla_decode");
const auto select_keys = KernelGenerator::enrol<SelectGenerator>("select_keys");
const auto screen_keys = KernelGenerator::enrol<ScreenGenerator>("screen_keys");
const auto merge_splits = KernelGenerator::enrol<MergeSplitsGenerator>("merge_splits");
const auto merge_states = KernelGenerator::enrol<MergeStatesGenerator>("merge_states");
const auto append_kv = KernelGenerator::enrol<AppendGenerator>("append_kv");
const auto append_any = KernelGenerator::enrol<AppendAnyGenerator>("append_any");
const auto convert_rows = KernelGenerator::enrol<ConvertGenerator>("convert_rows");

}  // namespace
}  // namespace halation
