// Tiles, which are arrays of constant size, and the axes along which operations run over them.
#pragma once
#include <string>
#include <vector>

#include "generators/backend/directives.h"
#include "generators/backend/ir/layout.h"

namespace halation::tile {

using Halide::Expr;
using Halide::Type;

struct Axis {
    std::string name;  // of its variable in the operation's expressions
    int extent = 0;
    std::string label{};  // the user's name for it, for messages
    AxisLayout layout{};
    bool in_slices = false;  // its operation is inside a Slices, and does only the current one
};
using Axes = std::vector<Axis>;

// A Func's storage, without its dimensions of extent 1.
struct Tile {
    std::string name;
    std::string func;  // the user's Func that it is, or that a pass made it for
    Type type;
    std::vector<int> extents;
    std::vector<std::string> labels;  // the user's names for its dimensions
    Directives::OfFunc directives;    // its spreads are indexed like `extents`
    bool shared = false;
    bool per_step = false;  // each iteration of the loop has a new one

    // In registers:
    std::vector<AxisLayout> layout;
    bool packed = false;  // two neighbours along dimension 0 are in one register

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
    // One for each dimension, named x0, x1, ...
    Axes axes() const;
};

// The highest warp that is the first to hold some element along the axes. Any higher one holds only copies.
int last_holding_warp(const Axes &axes);

}  // namespace halation::tile
