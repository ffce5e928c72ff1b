// What all of the Halide::Generator classes share: the parameters that say which kernel to make.
#pragma once
#include <Halide.h>

#include "generators/schedule.h"

namespace halation {

// Inputs are not declared: a pipeline takes those of algorithm/inputs.h that it turns out to use.
class KernelGenerator : public Halide::Generator<KernelGenerator> {
public:
    GeneratorParam<std::string> architecture{"architecture", ""};
    GeneratorParam<std::string> type{"type", "bf16"};
    GeneratorParam<std::string> dims{"dims", "128"};  // "128", "192/128", or MLA's "512+64"
    // With commas between them; see runtime/abi/features.h.
    GeneratorParam<std::string> options{"options", ""};
    GeneratorParam<std::string> format{"format",
                                       ""};  // a CacheFormat, in place of the one that the options imply
    GeneratorParam<std::string> variant{"variant", ""};
    GeneratorParam<std::string> schedule_name{"schedule", ""};
    GeneratorParam<std::string> parameters{"parameters", ""};
    Output<Func[]> outputs{"outputs"};  // NOLINT(modernize-avoid-c-arrays): Halide's spelling

    // Stands in for HALIDE_REGISTER_GENERATOR, which takes only direct subclasses of Halide::Generator.
    template <class Made>
    static Halide::Internal::RegisterGenerator enrol(const char *name) {
        return {name, [name](const Halide::GeneratorContext &context) {
                    std::unique_ptr<KernelGenerator> made = std::make_unique<Made>();
                    made->init_from_context(context);
                    made->set_generator_names(name, name);
                    return made;
                }};
    }

    void generate();

    // Complete once the pipeline is built.
    const ScheduleContext &chosen() const { return context_; }

protected:
    virtual bool is_paged() const { return true; }
    // Builds and schedules the algorithm.
    virtual std::vector<algorithm::Scatter> build_outputs(ScheduleContext &context) = 0;

    // The named schedule, after it has chosen its tiling.
    template <class Chosen>
    const Chosen &choose(const std::string &operation) {
        const Chosen &found = Registered<Chosen>::find(schedule_name, operation + " schedule");
        found.choose(context_);
        return found;
    }

private:
    ScheduleContext context_;
};

struct BuiltPipeline {
    Halide::Pipeline pipeline;
    ScheduleContext context;
};

// Runs a registered generator. The keys of `settings` are the GeneratorParams above.
BuiltPipeline build_pipeline(const std::string &generator, const std::map<std::string, std::string> &settings,
                             const Halide::Target &target = Halide::get_host_target());

}  // namespace halation
