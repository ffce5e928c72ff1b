#include "generators/backend/compile.h"

#include "generators/backend/passes/passes.h"

namespace halation::tile {

Program compile(const Halide::Pipeline &pipeline, const Directives &directives,
                const std::string &architecture, int reserved_shared_bytes, const PassObserver &observer) {
    const std::vector<std::pair<std::string, std::function<void(Program &)>>> passes{
        {"read_tiles", [&](Program &empty) { read_tiles(lower_to_loop_nest(pipeline, directives), empty); }},
        {"cover_slices", cover_slices},
        {"fuse_accumulators", fuse_accumulators},
        {"isolate_reductions", isolate_reductions},
        {"stage_operands", stage_operands},
        {"plan_copies", plan_copies},
        {"assign_layouts", assign_layouts},
        {"combine_reductions", combine_reductions},
        {"speculate", speculate},
        {"branch_on_conditions", branch_on_conditions},
        {"assign_roles", assign_roles},
        {"pipeline_loop", pipeline_loop},
        {"insert_barriers", insert_barriers},
        {"branch_on_roles", branch_on_roles},
        {"insert_matrix_waits", insert_matrix_waits},
        {"slice_attempts", slice_attempts},
        {"place_shared_tiles", [&](Program &program) { place_shared_tiles(program, reserved_shared_bytes); }},
        {"lower_arithmetic", lower_arithmetic}};

    if (directives.warps < 1 || directives.warps > 32 || directives.resident_blocks < 1)
        throw ScheduleError(
            "cannot schedule the CTA: it needs 1 to 32 warps, and a positive resident_blocks");
    Program program;
    program.architecture = &Architecture::named(architecture);
    program.directives = directives;
    for (const auto &[name, pass] : passes) {
        pass(program);
        if (observer) observer(name, program);
        try {
            verify(program);
        } catch (const std::logic_error &broken) {
            throw std::logic_error(text("a bug in the tile back end: after ", name, ", ", broken.what()));
        }
    }
    return program;
}

}  // namespace halation::tile
