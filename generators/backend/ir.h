// The tile IR: operations on whole tiles of constant size, around at most one serial loop.
// Elementwise arithmetic stays in Halide expressions, which read tiles through read_tile.
#pragma once
#include <Halide.h>

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "generators/backend/directives.h"
#include "generators/backend/error.h"
#include "generators/backend/layout.h"

namespace halation::tile {

using Halide::Expr;
using Halide::Type;
using Halide::Internal::Call;

// A Func's storage, without its dimensions of extent 1.
struct Tile {
    std::string name;
    Type type;
    std::vector<int> extents;
    Directives::OfFunc directives;  // its spreads are indexed like `extents`
    bool shared = false;
    bool per_step = false;  // each iteration of the loop has a new one

    // In registers:
    std::vector<AxisLayout> layout;
    bool packed = false;  // two neighbours along dimension 0 share a register

    // In shared memory:
    int inner = 0;  // the contiguous dimension
    int depth = 1;  // of its ring
    bool from_producer = false;
    std::string host;              // if not empty, it lies in the last stage of that tile's ring
    int offset = 0, barriers = 0;  // in bytes; a ring's "full" barriers come before its "empty" ones

    int elements() const;
    int row_bytes() const { return extents.empty() ? type.bytes() : extents[inner] * type.bytes(); }
    int rows() const { return elements() * type.bytes() / row_bytes(); }
    int panel_width() const;  // in bytes; 0 if the tile is not swizzled
    int stage_bytes() const;
};

struct Axis {
    std::string name;  // of its variable in the operation's expressions
    int extent = 0;
    AxisLayout layout;
};

// One side of a contraction.
struct Operand {
    std::string tile;
    Expr value;           // 16 bits; it reads one element of the tile, and may convert it
    int k_dimension = 0;  // of the tile
    AxisLayout outer, k;
    bool k_in_halves = false;  // see Matmul
    bool is_b = false;
};

enum class Kind {
    // What the algorithm says:
    copy,      // tile = value, which is an element of an input; global to shared
    store,     // buffer(at) = value, where `where`
    map,       // tile = value
    reduce,    // tile = tile (+ or max) value, over the last axis; each thread does its own part
    contract,  // tile += a * b, over the last axis
    // What the passes add:
    combine_lanes,  // joins the threads' parts of a reduction; the last axis says who holds them
    publish,        // each warp writes its part of `source` to the scratch tile
    combine_warps,  // tile = the parts in `source`, joined
    look_up,        // loads the indices that a copy will need, into the `count`-th set of registers
    warm,           // brings a copy's source into the L2 cache, even before earlier launches have ended
    load_ahead,     // the two halves of a copy through registers
    store_loaded,
    commit_copies,
    wait_copies,      // until `count` groups are left
    barrier,          // of the computing warps
    await,            // until the producer has filled the tile
    release,          // the producer may refill it
    wait_matrices,    // until `count` contractions are left; `retired` have finished
    report_progress,  // tells the producer's caller how many steps are left
    begin_turn,
    end_turn,
    branch,   // if `where` holds over all the axes in the whole warp, `body`; else `otherwise`
    attempt,  // `body`; then, unless `where` holds as for a branch, `otherwise`
    loop,     // `body`, for each step from `count` up to `value`
};

// Which of the computing warps run an operation. See Directives::only_on_warps.
enum class Role { all, first, others };

struct Op {
    Kind kind = Kind::map;
    Role role = Role::all;
    std::string tile;
    std::vector<Axis> axes;  // the tile's dimensions, then any that is reduced
    Expr value, where;
    Expr step;  // the iteration that it works for

    Halide::Parameter buffer;  // store
    std::vector<Expr> at;
    bool is_max = false;     // reductions
    bool sampled = false;    // reduce: only each thread's first and last terms
    bool overwrite = false;  // reduce and contract: ignore what the tile holds
    // reduce: if not empty, it goes in `count` chains, and this tile takes the largest
    std::string largest_chain;
    Operand a, b;  // contract
    const Instruction *instruction = nullptr;
    std::string source;
    int count = 0;
    bool late = false;  // it works for the iteration before
    std::vector<Op> body, otherwise, retired;

    Op() = default;
    explicit Op(Kind kind, std::string tile = "") : kind(kind), tile(std::move(tile)) {}
    std::set<std::string> reads() const;
    std::set<std::string> writes() const;
};

struct Program {
    const Architecture *architecture = nullptr;
    Directives directives;
    std::map<std::string, Tile> tiles;
    Expr steps;  // the loop's length; undefined if there is no loop
    // Until the loop is pipelined, it is `before`, then `body` for each step, then `after`.
    std::vector<Op> before, body, after;
    std::vector<Op> consumer, producer;
    std::vector<Op> warm_up;  // what its caller may run beforehand, to no effect but speed
    int shared_bytes = 0;

    std::vector<std::vector<Op> *> sections() { return {&before, &body, &after}; }
    bool has_producer() const;
};

// The first is free for the program's caller, the second copies once for each item, and the others in the
// loop.
constexpr int kProducerWarps = 4;

Expr step_variable();
Expr warp_variable();
Expr axis_variable(const std::string &name);
Expr read_tile(const Tile &tile, const std::vector<Expr> &coordinates);
// The element at the current place along the first of the axes.
Expr own_element(const Tile &tile, const std::vector<Axis> &axes);
// Adds a register tile that can stand in for the one that a map of the loop writes.
const Tile &add_register_twin(Program &program, const Op &map, const std::string &suffix, bool packed);
// Null unless the expression is itself a read of a tile, whose name is then tile_name(read).
const Call *as_tile_read(const Expr &e);
std::string tile_name(const Call *read);
bool is_read_of(const Expr &e, const std::string &tile);
std::vector<const Call *> tile_reads(const Expr &e);
// Every call in the expression, outermost first.
std::vector<const Call *> calls_in(const Expr &e);
// True if it depends on neither an axis nor a tile.
bool is_scalar(const Expr &e, const std::vector<Axis> &axes);

// Of a condition that is several joined by &&, those that `wanted` accepts.
Expr conjuncts(const Expr &condition, const std::function<bool(const Expr &)> &wanted);

// A select, or Halide's lazy if_then_else.
struct Choice {
    Expr condition, if_true, if_false;
};
std::optional<Choice> as_choice(const Expr &e);

// True if a name is in both.
bool meets(const std::set<std::string> &a, const std::set<std::string> &b);

void for_each_op(const std::vector<Op> &ops, const std::function<void(const Op &)> &visit);

// The program as text, for people.
std::string describe(const Program &program);

}  // namespace halation::tile
