// The tile back end: a scheduled Halide pipeline in, device source out.
#pragma once
#include "generators/backend/ir/program.h"

namespace halation::tile {

using PassObserver = std::function<void(const std::string &pass, const Program &after)>;

// `reserved_shared_bytes` are left for the caller, after Program::shared_bytes. The indices of every input
// and output start at 0, and a store must not write one element twice.
Program compile(const Halide::Pipeline &pipeline, const Directives &directives,
                const std::string &architecture, int reserved_shared_bytes = 0,
                const PassObserver &observer = nullptr);

// Gives the C++ expression for the input or output of a given name, in terms of `call` and `item`. A buffer
// has `data`, `stride[]` and `extent[]`. Bulk copies of buffer B also ask for B_map and box_starts: a mask
// with a bit for each of the schedule's boxes, set where one of the map's starts. The map's may be taller.
// A copy in one box asks for B_map and B_box[]: the box's sides from dimension 1 on, or zeros without a map.
using Binding = std::function<std::string(const std::string &name)>;

// Prints `struct <name>`, for CUDA and HIP alike; it needs runtime/gpu/device/primitives.h. Its members are:
//   kWarps, kProducerWarps, kSharedBytes
//   Rings                          how far a thread has come; each starts from {}
//   prepare(call)                  every thread calls it once, before a barrier of the CTA
//   begin_consumer(), run(call, item, rings)       the computing warps
//   begin_producer(), produce(call, item, rings, progress)   the producer warps, which follow those.
//                                  The first has nothing to produce; progress(steps left) follows each step
// A CTA runs any number of items, one after another.
std::string print_source(const Program &program, const std::string &name, const Binding &binding);

enum class Extreme : uint8_t { least, greatest };

// Prints `struct <name>`, whose `of(call, item)` gives any whole warp that element of a tile. That must
// have one dimension, be computed before the loop, and depend on no other tile.
std::string print_extreme(const Program &program, Extreme which, const std::string &tile,
                          const std::string &name, const Binding &binding);

}  // namespace halation::tile
