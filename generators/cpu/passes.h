// What happens to a pipeline between Halide's lowering and its code generator.
#pragma once
#include <Halide.h>

#include <map>
#include <string>

namespace halation::cpu {
using Halide::Internal::Stmt;

// An argument of a compiled part.
struct Binding {
    std::string field;  // C++ that names it in the frame, such as "k.stride[4]"
    Halide::Type type;
};
using Bindings = std::map<std::string, Binding>;

// Replaces halide_buffer_t with plain pointers and numbers, and lists what the statement still uses.
// Strides become 64-bit, and so does all that is computed from them.
Stmt unwrap_arguments(const Stmt &body, const std::vector<Halide::Internal::LoweredArgument> &arguments,
                      Bindings &bindings);

// Halide computes whatever is used twice ahead of the guards around it, such as a soft cap that is off. This
// moves it back inside them.
Stmt sink_into_guards(const Stmt &body);

// Halide evaluates a guard that differs between lanes one lane at a time. Adds whole-vector paths for when
// the lanes agree, and masks the loads when they do not.
Stmt branch_on_whole_vectors(const Stmt &body);

// Treats two bf16 values side by side as one word, and honours every_other. A repeated pair becomes a
// broadcast, which Halide's dot product matcher needs. Two vectors are rounded and interleaved in four
// instructions rather than a dozen, with ties going away from zero.
Stmt use_words_for_pairs(const Stmt &body);

// Halide rounds to bf16 by an addition, which carries out of a NaN whose low bits are set. Where
// the processor cannot round to f16, Halide's own way turns a NaN into an infinity.
Stmt keep_nan_in_rounding(const Stmt &body);

// LLVM loads a lone f16 into a lane of any register, and so waits for whatever wrote that register last.
// Where registers are few, that is a running sum. This broadcasts it from memory, and then widens the vector.
Stmt widen_after_broadcast(const Stmt &body);

// LLVM builds each vector of a transposed square apart from the others. This shares the shuffles among them:
// 16 by 16 words take 64 rather than 169.
Stmt transpose_in_stages(const Stmt &body);

// LLVM adds a vector's lanes one after another. This adds them in a tree that shares each shuffle among the
// sums, and that crosses 128-bit boundaries only at its end. Likewise for maxima.
Stmt reduce_in_trees(const Stmt &body, int lanes);

// Honours kUnswitchedLoop.
Stmt unswitch_loops(const Stmt &body);

// Honours with_prefetch and prefetch_next_block, and adds the arguments that they need.
Stmt insert_prefetches(const Stmt &body, std::vector<Halide::Internal::LoweredArgument> &arguments);

// Puts every buffer on the stack, so that no part needs Halide's runtime. Refuses, by name, a Func that is
// too large or of no fixed size, and a loop that is parallel.
Stmt keep_on_stack(const Stmt &body);

}  // namespace halation::cpu
