// The front half of Halide's own lowering, stopped before storage is flattened.
#pragma once
#include "generators/backend/ir.h"

namespace halation::tile {

// A call to `previous_step`, with a Func's name and then its leading arguments, reads a carried scan
// one step back. A call to `opaque` is its argument.
constexpr const char *kPreviousStep = "previous_step";
constexpr const char *kOpaque = "opaque";

struct LoweredFunc {
    Halide::Internal::Function function;
    int ring_depth = 1;
    bool async = false;
    Expr scan_start;  // of a carried scan
};

struct LoopNest {
    Halide::Internal::Stmt body;
    std::map<std::string, LoweredFunc> funcs;
};

LoopNest lower_to_loop_nest(const Halide::Pipeline &pipeline, const Directives &directives);

}  // namespace halation::tile
