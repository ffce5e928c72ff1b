// Prints the phases of one copy from an input to a shared tile, as its plan says.
#pragma once
#include <functional>

#include "generators/backend/print/printer.h"

namespace halation::tile {

// One piece of a copy, as source text.
struct Piece {
    std::string from, to, present;
    std::string loaded;  // its registers, if it goes through them
};
// Gives the statement that moves a piece.
using Move = std::function<std::string(const Piece &)>;

// Starts the names of a copy's variables.
inline std::string name_of(const Transfer &copy) {
    return array_name(copy.tile) +
           (copy.plan.first_column > 0 ? text("from", copy.plan.first_column, "_") : "");
}

class CopyPrinter {
public:
    CopyPrinter(Writer &out, const Scope &scope, const Transfer &copy)
        : out_(out),
          scope_(scope),
          axes_(copy.axes),
          plan_(copy.plan),
          tile_(scope.tile(copy.tile)),
          lanes_(scope.program().architecture->warp_size),
          name_(name_of(copy)),
          element_(type_name(tile_.type)) {}

    int piece_bytes() const { return plan_.piece * tile_.type.bytes(); }
    std::string piece_type() const { return text("Vector<uint32_t, ", piece_bytes() / 4, ">"); }

    // The state between the phases.
    void declare_indices(Names &declared);
    void declare_loaded();
    void declare_beside();
    // Whether a checked copy may go in pieces has two parts. This one is the same for every step: across the
    // lines, the pieces are whole and lie at one pitch.
    void declare_whole_across();

    void print_look_ups(const LookUp &look_up);
    void print_gather();
    void print_unconverted();
    void print_conversion(int later_copies);
    // These two look at the ends of each box, and leave open the branch for rows that do not form boxes. The
    // tensor map's bounds stand in for the condition.
    void print_boxes();
    void print_one_box();
    // The addresses of the lane's own lines.
    void declare_lines();
    // With `from_lines`, declare_lines must have come first.
    void print_pieces(bool from_lines, const Move &move);

private:
    Writer &out_;
    const Scope &scope_;
    const Axes &axes_;
    const CopyPlan &plan_;
    const Tile &tile_;
    const int lanes_;
    const std::string name_, element_;

    bool is_list() const { return axes_.size() == 1; }
    const Axis &line_axis() const { return axes_[plan_.line_axis]; }
    const Axis &other_axis() const { return axes_[1 - plan_.line_axis]; }
    int line_registers() const { return (plan_.lines + lanes_ - 1) / lanes_; }
    int rows_at_once() const { return lanes_ / plan_.lanes_in_row; }
    int passes() const { return (plan_.rows + rows_at_once() - 1) / rows_at_once(); }
    int row_bytes() const { return axes_[tile_.inner].extent * tile_.type.bytes(); }
    int columns() const {
        return (row_bytes() / piece_bytes() + plan_.lanes_in_row - 1) / plan_.lanes_in_row;
    }
    std::string column_in_tile() const {
        return plan_.first_column > 0 ? text(plan_.first_column, " + column") : "column";
    }
    bool is_of_line(const Expr &index) const { return is_list() || !uses(index, other_axis()); }

    // Prints the copies for each L2 policy that they may need, given as their optional last argument.
    void for_each_policy(const std::function<void(const char *policy)> &print);

    // Of a row that is counted within the warp's own.
    std::string in_tile(const std::string &row) const {
        return plan_.warps > 1 ? text("(warp - ", plan_.first_warp, ") * ", plan_.rows, " + ", row) : row;
    }
    bool overshoots() const { return !is_list() && plan_.warps * plan_.rows > tile_.rows(); }

    // At the lane's n-th line.
    Scope at_own_line(const std::string &n) const {
        // Lanes past the last line repeat one. A remainder that is no mask would be kept in a register.
        const std::string own = text(n, " * ", lanes_, " + lane");
        const bool wraps = (plan_.lines & (plan_.lines - 1)) == 0 || !plan_.lines_are_rows;
        const std::string index = wraps ? text("(", own, ") % ", plan_.lines)
                                        : text("minimum<uint32_t>(", own, ", ", plan_.lines - 1, ")");
        Scope here = scope_.at_coordinate(
            line_axis(), plan_.box_rows > 0
                             ? text(index, " / 2 * ", plan_.box_rows, " + lane % 2 * ", plan_.box_rows - 1)
                         : overshoots() ? text("minimum(", in_tile(index), ", ", tile_.rows() - 1, "U)")
                         : plan_.lines_are_rows ? in_tile(index)
                                                : index);
        for (const IndexLoad &load : plan_.index_loads)
            here = here.at_coordinate({load.variable}, text(load.registers, "[", n, "]"));
        return here;
    }

    Scope at_row_and_column() const {
        return scope_.at_coordinate(axes_[1 - tile_.inner], in_tile("row"))
            .at_coordinate(axes_[tile_.inner], "column");
    }

    std::string offset_across(const std::string &coordinate) const {
        return scope_.at_coordinate(other_axis(), coordinate)
            .offset_in(plan_.buffer, plan_.at, [&](const Expr &index) { return !is_of_line(index); });
    }

    // A new barrier counts as having finished a phase of odd parity, so the first round does not wait.
    void wait_until_empty();
    // These two take the address of the current line from the lane that worked it out.
    void fetch_row_line();
    // The pieces of one access may start in the lines of several registers.
    void fetch_column_line(const std::string &first);
    // The start of each of the lane's lines in an input.
    void declare_lines_of(const std::string &lines, const Halide::Parameter &buffer,
                          const std::vector<Expr> &at);
    // For a conversion. Those that give text are of the generated variables `pass` and `strip`.
    std::string register_beside(size_t n) const;
    std::string has_pass() const;
    std::string has_column(const std::string &in_strip) const;
    std::string place_of_bytes(const std::string &row, const std::string &byte) const;
    std::string to_piece() const;
    void declare_pinned(const char *name, const std::string &value);
    void load_beside(size_t n);
    void copy_bytes();
    void convert_piece();
    void print_direct_loads();
    void expect_boxes();
    void start_box();
    // Declares whether each of the lane's lines starts an aligned piece, or continues one.
    void declare_lines_are_whole();
    // The lanes lie along the lines, as their elements probably do. Many loads start before any is stored.
    void print_elements();
};

}  // namespace halation::tile
