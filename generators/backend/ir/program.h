// The tile IR: operations on whole tiles of constant size, around at most one serial loop.
#pragma once
#include "generators/backend/error.h"
#include "generators/backend/ir/op.h"

namespace halation::tile {

// The first is free for the program's caller, the second copies once for each item, and the others in the
// loop.
constexpr int kProducerWarps = 4;

// What a warp reorders with one stmatrix.
constexpr int kStoreRunBytes = 512;

// What the passes have settled so far. Each stage includes those before it.
enum class Stage { read, operands_staged, laid_out, pipelined, placed };

struct Program {
    const Architecture *architecture = nullptr;
    Directives directives;
    Stage stage = Stage::read;
    std::map<std::string, Tile> tiles;
    Expr steps;  // the loop's length; undefined if there is no loop
    // Until it is pipelined, the program is `before`, then `body` for each step, then `after`.
    Ops before, body, after;
    // From then on it is these.
    Ops consumer, producer;
    int shared_bytes = 0;
    // Where stores are reordered, and how many runs of kStoreRunBytes each warp has there. There may be no
    // room.
    int store_scratch = 0, store_runs = 0;

    // The lists of its stage.
    std::vector<Ops *> sections();
    bool has_producer() const;
    // The user's Func to name in a message about the operation.
    std::string func_of(const Op &op) const;
    // Adds a register tile over the axes, with their layouts. It serves `original`, and is named after it.
    Tile &add_tile(const Tile &original, const std::string &suffix, const Axes &axes);
};

// The program as text, for people.
std::string describe(const Program &program);

// Throws std::logic_error, with the cause, if the program breaks a rule of the IR at its stage.
void verify(const Program &program);

}  // namespace halation::tile
