#include "generators/backend/compile.h"

#include "generators/backend/passes.h"

namespace halation::tile {

Program compile(const Halide::Pipeline &pipeline, const Directives &directives,
                const std::string &architecture, int reserved_shared_bytes) {
    Program program =
        read_tiles(lower_to_loop_nest(pipeline, directives), directives, Architecture::named(architecture));
    fuse_accumulators(program);
    assign_layouts(program);
    combine_reductions(program);
    speculate(program);
    branch_on_conditions(program);
    assign_roles(program);
    pipeline_loop(program);
    insert_barriers(program);
    branch_on_roles(program);
    insert_matrix_waits(program);
    place_shared_tiles(program, reserved_shared_bytes);
    return program;
}

}  // namespace halation::tile
