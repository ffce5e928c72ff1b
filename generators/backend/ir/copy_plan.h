// How a copy from an input to a shared tile is made.
//
// An address must be the sum of a part that depends on one axis, the line, and a part that depends on the
// other. Each lane works out one line's address and the lanes then trade these, so that a costly address (a
// table look-up, a division) is computed once. The bytes move in pieces of 16, or of 4.
#pragma once
#include "generators/backend/ir/tile.h"

namespace halation::tile {

// The input that says where boxes start; see compile.h.
constexpr const char *kBoxStarts = "box_starts";

// An index that is loaded from memory, one step before the copy needs it.
struct IndexLoad {
    Expr load;
    std::string variable;   // that stands for it in the address
    std::string registers;  // copies that load the same indices keep them in the same ones
    bool is_early = false;  // other indices are loaded by it, so it is loaded a step before those
};

constexpr const char *kLoaded = "loaded_element";
inline std::string beside_name(size_t number) { return "loaded_beside" + std::to_string(number); }

// What a conversion loads besides the elements, such as their scale.
struct LoadBeside {
    Expr load;
    bool is_of_tile;  // else it is the same only throughout a piece
};

struct CopyPlan {
    Halide::Parameter buffer;
    std::vector<Expr> at;
    std::vector<IndexLoad> index_loads;
    Expr where;  // elsewhere the tile gets 0
    // Where in each row it starts. A tile that joins two inputs side by side has a copy for each.
    int first_column = 0;
    // Optional: a producer converts what it has copied, and the tile gets this. It is made of the
    // variable kLoaded, which is the input's element, and of beside_name(0), ... for the loads in `beside`.
    Expr conversion;
    std::vector<LoadBeside> beside;

    int warps = 1, first_warp = 0;  // that divide the rows among them
    int rows = 0;                   // that one warp copies; the last may have fewer
    int line_axis = 0;
    bool lines_are_rows = true;
    int lines = 0;  // whose addresses one warp works out
    int piece = 1;  // elements in one access
    int lanes_in_row = 1;
    bool checked = false;       // only a test at run time can tell that pieces are whole and aligned
    bool may_pass_end = false;  // its step may follow the last, and it then moves nothing
    Expr streamed;              // optional: see Directives::stream_if
    // If not 0, the copy is in boxes this tall, and its lines are only the first and last row of each.
    int box_rows = 0;
    bool expects_boxes = false;  // so what it does without them should be short, rather than quick
    bool tries_one_box = false;  // see CopyEngine::one_box

    // What a bulk copy does when its rows turn out not to form boxes.
    CopyPlan by_rows() const {
        CopyPlan plan = *this;
        plan.box_rows = 0;
        plan.lines = rows;
        if (expects_boxes) plan.streamed = {};
        for (IndexLoad &index : plan.index_loads) index.registers += "_by_rows";
        return plan;
    }
};

}  // namespace halation::tile
