// The front half of Halide's own lowering, stopped before storage is flattened.
#pragma once
#include "generators/backend/ir/program.h"

namespace halation::tile {

// A call to `previous_step`, with a Func's name and then its leading arguments, reads a carried scan
// one step back. A call to `opaque` is its argument.
constexpr const char *kPreviousStep = "previous_step";
constexpr const char *kOpaque = "opaque";
// True if all its arguments are, which must be tested from first to last.
constexpr const char *kInOrder = "in_order";
// The tile that holds a carried scan's previous step has the scan's name and this suffix.
constexpr const char *kBefore = "_before";

struct LoweredFunc {
    Halide::Internal::Function function;
    int ring_depth = 1;
    bool async = false;
    // Of a carried scan: its first value, and the range of its steps.
    Expr scan_start{}, first_step{}, step_count{};
};

struct LoopNest {
    Halide::Internal::Stmt body;
    std::map<std::string, LoweredFunc> funcs;
};

LoopNest lower_to_loop_nest(const Halide::Pipeline &pipeline, const Directives &directives);

}  // namespace halation::tile
