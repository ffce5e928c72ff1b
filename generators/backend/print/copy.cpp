// Copies from an input to a shared tile, as their plans say.
#include "generators/backend/print/printer.h"

namespace halation::tile {
namespace {

// One piece of a copy, as source text.
struct Piece {
    std::string from, to, present;
    std::string loaded;  // its registers, if it goes through them
};
// Gives the statement that moves a piece.
using Move = std::function<std::string(const Piece &)>;

// Starts the names of a copy's variables.
std::string name_of(const Transfer &copy) {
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

    // ---- State between the phases ----

    void declare_indices(Names &declared) {
        for (const IndexLoad &index : plan_.index_loads)
            if (declared.insert(index.registers).second)
                out_.line("int32_t ", index.registers, "[", line_registers(), "];");
    }

    void declare_loaded() {
        out_.line(piece_type(), " ", name_, "loaded[", is_list() ? line_registers() : passes(), "][",
                  is_list() ? 1 : columns(), "];");
    }

    // Whether a checked copy may go in pieces has two parts. This one is the same for every step: across the
    // lines, the pieces are whole and lie at one pitch.
    void declare_whole_across() {
        const int unit = plan_.lines_are_rows ? plan_.piece : 1, extent = other_axis().extent;
        out_.line("const int64_t ", name_, "origin = ", offset_across("0"), ";");
        out_.line("const int32_t ", name_, "pitch = int32_t(", offset_across(text(unit)), " - ", name_,
                  "origin);");
        out_.line("bool ", name_, "whole = true;");
        const Writer::Braces loop(out_);
        out_.open("TILE_UNROLL_BY(1) for (uint32_t n = 0; n < ", extent, "; n += ", lanes_, ")");
        out_.line("const uint32_t own = (n + lane) % ", extent, ", first = own / ", unit, " * ", unit, ";");
        out_.line("const int64_t offset = ", name_, "origin + int64_t(own / ", unit, ") * ", name_, "pitch;");
        const auto present_at = [&](const char *place) {
            return scope_.at_coordinate(other_axis(), place).print(plan_.where);
        };
        out_.line("const bool present = ", present_at("first"), ";");
        out_.line(name_, "whole &= present == ", present_at("own"), " && (!present || (offset % ",
                  plan_.piece, " == 0 && ", offset_across("own"), " == offset + (own - first)));");
    }

    // ---- The phases ----

    void print_look_ups() {
        if (plan_.index_loads.empty()) return;
        const Writer::Braces loop(out_);
        out_.unrolled("n", line_registers());
        for (const IndexLoad &index : plan_.index_loads)
            out_.line(index.registers, "[n] = ", at_own_line("n").print(index.load), ";");
    }

    // A new barrier counts as having finished a phase of odd parity, so the first round does not wait.
    void wait_until_empty() {
        out_.line("barrier_wait(", scope_.ring_barrier(tile_, true), ", (", scope_.fills(tile_), " / ",
                  tile_.depth, " + 1) % 2);");
    }

    void print_gather() {
        declare_lines();
        if (tile_.from_producer) wait_until_empty();
        if (plan_.checked) {
            declare_lines_are_whole();
            out_.open("if (!all_lanes(", name_, "whole && lines_are_whole))");
            print_elements();
            out_.open_else();
        }
        print_pieces(true, [&](const Piece &piece) {
            return text("copy_async<", piece_bytes(), ">(", piece.to, ", ", piece.from, ", ", piece.present,
                        policy(), ");");
        });
        if (plan_.checked) out_.close();
        if (!tile_.from_producer) return;
        const std::string full = scope_.ring_barrier(tile_, false);
        out_.line("barrier_track_copies(", full, ");");
        out_.line("sync_warp();");
        out_.line("if (lane == 0) barrier_arrive(", full, ");");
    }

    // A pair of lanes looks at the two ends of a box. The tensor map's bounds stand in for the condition.
    // It leaves open the branch for rows that do not form boxes.
    void print_boxes() {
        const Scope corner = at_own_line("0").at_coordinate(other_axis(), "0");
        const std::string starts = scope_.bound(kBoxStarts), full = scope_.ring_barrier(tile_, false);
        std::string is_box = "true";
        for (size_t n = 0; n < plan_.at.size(); n++) {
            out_.line("const int32_t c", n, " = ", corner.print(plan_.at[n]),
                      n == 1 ? text(" - int32_t(lane % 2) * ", plan_.box_rows - 1) : "", ";");
            bool varies = n == 1 || uses(plan_.at[n], line_axis());
            for (const IndexLoad &index : plan_.index_loads) varies |= uses(plan_.at[n], {index.variable});
            if (varies) is_box += text(" & (c", n, " == from_partner(c", n, ", 1))");
        }
        out_.line("const bool in_boxes = all_lanes(", is_box, ") && ", starts, " != 0;");
        out_.open("if (in_boxes)");
        wait_until_empty();
        out_.line("if (lane == 0) barrier_arrive_expecting(", full, ", ", plan_.rows * row_bytes(), ");");
        out_.line("sync_warp();");
        {
            const Writer::Braces of_starting_lanes(out_);
            out_.open("if (lane % 2 == 0 && (", starts, " >> lane / 2 & 1) != 0)");
            out_.unrolled("panel", row_bytes() / 128);
            const std::string box = text("copy_box(", scope_.stage_of(tile_), " + ((",
                                         plan_.first_column * tile_.type.bytes() / 128, " + panel) * ",
                                         plan_.rows, " + lane / 2 * ", plan_.box_rows, ") * 128, &",
                                         scope_.bound(plain_name(plan_.buffer.name()) + "_map"), ", ", full,
                                         ", c0 + panel * ", 128 / tile_.type.bytes(), ", c1, c2, c3, c4");
            // Even the normal policy is slower than none, on rows that share sectors.
            if (plan_.streamed.defined())
                out_.line("if (", scope_.print(plan_.streamed), ") ", box, ", cache_policy(true)); else");
            out_.line(box, ");");
        }
        out_.open_else();
    }

    // The addresses of the lane's own lines.
    void declare_lines() {
        out_.line("const ", element_, " *lines[", line_registers(), "];");
        out_.line("TILE_UNROLL for (int n = 0; n < ", line_registers(),
                  "; n++) lines[n] = ", scope_.data_of(plan_.buffer), " + ",
                  at_own_line("n").offset_in(plan_.buffer, plan_.at,
                                             [&](const Expr &index) { return is_of_line(index); }),
                  ";");
    }

    // With `from_lines`, declare_lines must have come first.
    void print_pieces(bool from_lines, const Move &move) {
        const Writer::Braces loops(out_);
        if (is_list()) {
            out_.unrolled("n", line_registers());
            const Scope here = at_own_line("n");
            return out_.line("if (n * ", lanes_, " + lane < ", plan_.lines, ") ",
                             move({"lines[n]", here.shared_element(tile_, axes_), here.print(plan_.where),
                                   name_ + "loaded[n][0]"}));
        }
        const int lanes_in_row = plan_.lanes_in_row;
        const auto each_column = [&] {
            out_.unrolled("c", columns());
            out_.line("const uint32_t column = (c * ", lanes_in_row, " + lane % ", lanes_in_row, ") * ",
                      plan_.piece, ";");
        };
        const auto each_row = [&] {
            out_.unrolled("pass", passes());
            out_.line("const uint32_t row = pass * ", rows_at_once(), " + lane / ", lanes_in_row, ";");
        };
        const std::string first_row = text("pass * ", rows_at_once());
        if (plan_.lines_are_rows) {
            each_row();
            if (from_lines) fetch_row_line();
            each_column();
        } else {
            each_column();
            if (from_lines) fetch_column_line(text("c * ", lanes_in_row * plan_.piece, " / ", lanes_));
            each_row();
        }

        // Spelling out the constant parts of both addresses lets the compiler fold them into the instruction.
        const std::string to =
            text(scope_.shared_address(tile_, in_tile(text(first_row, " % 8 + lane / ", lanes_in_row)),
                                       column_in_tile()),
                 " + ", first_row, " / 8 * ", 8 * tile_.panel_width());
        const std::string pitch = text(" * int64_t(", name_, "pitch)"),
                          of_lane = plan_.lines_are_rows ? text("lane % ", lanes_in_row)
                                                         : in_tile(text("lane / ", lanes_in_row));
        const std::string from =
            plan_.checked ? text("line + (", name_, "origin + int32_t(", of_lane, ")", pitch, ") + ",
                                 plan_.lines_are_rows ? text("c * ", lanes_in_row) : first_row, pitch)
                          : text("line + ", offset_across(text(of_lane, " * ", plan_.piece)), " + c * ",
                                 lanes_in_row * plan_.piece);
        const int rows_of_last = tile_.rows() - (plan_.warps - 1) * plan_.rows;
        out_.line(overshoots() ? text("if (", first_row, " + ", rows_at_once(), " <= ", rows_of_last, " || ",
                                      in_tile("row"), " < ", tile_.rows(), ") ")
                  : plan_.rows % rows_at_once() == 0 ? ""
                                                     : text("if (row < ", plan_.rows, ") "),
                  move({from, to, at_row_and_column().print(plan_.where), name_ + "loaded[pass][c]"}));
    }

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
    int columns() const { return row_bytes() / piece_bytes() / plan_.lanes_in_row; }
    std::string column_in_tile() const {
        return plan_.first_column > 0 ? text(plan_.first_column, " + column") : "column";
    }
    bool is_of_line(const Expr &index) const { return is_list() || !uses(index, other_axis()); }

    // A copy's optional last argument.
    std::string policy() const {
        return plan_.streamed.defined() ? text(", cache_policy(", scope_.print(plan_.streamed), ")") : "";
    }

    // Of a row that is counted within the warp's own.
    std::string in_tile(const std::string &row) const {
        return plan_.warps > 1 ? text("(warp - ", plan_.first_warp, ") * ", plan_.rows, " + ", row) : row;
    }
    bool overshoots() const { return !is_list() && plan_.warps * plan_.rows > tile_.rows(); }

    // At the lane's n-th line.
    Scope at_own_line(const std::string &n) const {
        const std::string index = text("(", n, " * ", lanes_, " + lane) % ", plan_.lines);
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

    // These two take the address of the current line from the lane that worked it out.
    void fetch_row_line() {
        out_.line("const ", element_, " *const line = from_lane(lines[pass * ", rows_at_once(), " / ", lanes_,
                  "], int(row % ", lanes_, "));");
    }

    // The pieces of one access may start in the lines of several registers.
    void fetch_column_line(const std::string &first) {
        const auto from = [&](int later) {
            return text("from_lane(lines[", first, " + ", later, "], int(column % ", lanes_, "))");
        };
        out_.line("const ", element_, " *line = ", from(0), ";");
        for (int n = 1; n * lanes_ < plan_.lanes_in_row * plan_.piece; n++)
            out_.line("if (const auto *const later = ", from(n), "; column / ", lanes_, " == ", first, " + ",
                      n, ") line = later;");
    }

    // Declares whether each of the lane's lines starts an aligned piece, or continues one.
    void declare_lines_are_whole() {
        out_.line("bool lines_are_whole = true;");
        const Writer::Braces loop(out_);
        out_.unrolled("n", line_registers());
        if (plan_.lines_are_rows) return out_.line("lines_are_whole &= uint64_t(lines[n]) % 16 == 0;");
        out_.line("const ", element_, " *const start = from_lane(lines[n], int(lane / ", plan_.piece, " * ",
                  plan_.piece, "));");
        out_.line("lines_are_whole &= lines[n] == start + lane % ", plan_.piece,
                  " && uint64_t(start) % 16 == 0;");
    }

    // The lanes lie along the lines, as their elements probably do. Many loads start before any is stored.
    void print_elements() {
        // Where every copy goes through registers, few are free.
        const int in_flight = scope_.program().architecture->has(kCachePolicies) ? 32 : 4;
        // With lines down the columns, a warp copies only its own rows of each.
        const int count = plan_.lines_are_rows ? other_axis().extent : plan_.rows;
        const int lines = std::gcd(plan_.lines, lanes_);
        const int side_by_side = lanes_ % count == 0 ? std::gcd(lanes_ / count, lines) : 1,
                  width = lanes_ / side_by_side;
        const int all_steps = (count + width - 1) / width, steps = std::min(all_steps, in_flight);
        int together = lines / side_by_side;
        while (together > 1 && together * steps > in_flight) together /= 2;
        const Writer::Braces loop(out_);
        out_.open("TILE_UNROLL_BY(1) for (uint32_t first = 0; first < ", plan_.lines,
                  "; first += ", together * side_by_side, ")");
        out_.line("const ", element_, " *own = lines[0];");
        for (int n = 1; n < line_registers(); n++)
            out_.line("if (first >= ", n * lanes_, ") own = lines[", n, "];");
        if (steps < all_steps)
            out_.open("TILE_UNROLL_BY(1) for (uint32_t done = 0; done < ", count, "; done += ", steps * width,
                      ")");
        out_.line(element_, " elements[", together, "][", steps, "];");
        for (const bool stores : {false, true}) {
            const Writer::Braces loops(out_);
            out_.unrolled("n", together);
            out_.line("const uint32_t along = first + n * ", side_by_side, " + lane / ", width, ";");
            if (!stores)
                out_.line("const ", element_, " *const line = from_lane(own, int(along % ", lanes_, "));");
            out_.unrolled("e", steps);
            out_.line("const uint32_t across = ", steps < all_steps ? "done + " : "", "e * ", width,
                      " + lane % ", width, ", row = ",
                      plan_.lines_are_rows ? "along, column = across;" : "across, column = along;");
            const std::string inside = count % (steps * width) == 0 ? "true" : text("across < ", count);
            if (stores)
                out_.line("if (", inside, ") store_shared(",
                          scope_.shared_address(tile_, in_tile("row"), column_in_tile()),
                          ", elements[n][e]);");
            else
                out_.line("elements[n][e] = ", inside, " && ", at_row_and_column().print(plan_.where),
                          " ? load_global<", element_, ">(line + ",
                          offset_across(plan_.lines_are_rows ? "column" : in_tile("row")), ") : ", element_,
                          "{};");
        }
    }
};

}  // namespace

void declare_copy_state(Writer &out, const Scope &scope, const Ops &ops) {
    Names copied, loaded, declared;
    for_each_op(ops, [&](const Op &op) {
        if (op.is<Copy>() && op.as<Copy>()->plan.checked) copied.insert(name_of(*op.as<Copy>()));
        if (op.is<LoadAhead>()) loaded.insert(name_of(*op.as<LoadAhead>()));
    });
    for_each_op(ops, [&](const Op &op) {
        const auto *look_up = op.as<LookUp>();
        if (look_up == nullptr) return;
        CopyPrinter printer(out, scope, *look_up);
        if (copied.erase(name_of(*look_up)) != 0) printer.declare_whole_across();
        printer.declare_indices(declared);
        if (loaded.erase(name_of(*look_up)) != 0) printer.declare_loaded();
    });
}

void print(Writer &out, const Scope &scope, const LookUp &look_up) {
    out.open();
    if (!look_up.is_repeated) CopyPrinter(out, scope, look_up).print_look_ups();
}

void print(Writer &out, const Scope &scope, const Copy &copy) {
    out.open();
    CopyPrinter printer(out, scope, copy);
    if (copy.plan.box_rows == 0) return printer.print_gather();
    printer.print_boxes();
    const Transfer by_rows{copy, copy.plan.by_rows()};
    CopyPrinter otherwise(out, scope, by_rows);
    Names declared;
    otherwise.declare_indices(declared);
    otherwise.print_look_ups();
    otherwise.print_gather();
}

void print(Writer &out, const Scope &scope, const LoadAhead &load) {
    out.open();
    CopyPrinter printer(out, scope, load);
    const std::string type = printer.piece_type();
    printer.declare_lines();
    printer.print_pieces(true, [&](const Piece &piece) {
        return text(piece.loaded, " = ", piece.present, " ? load_global<", type, ">(", piece.from,
                    ") : ", type, "{};");
    });
}

void print(Writer &out, const Scope &scope, const StoreLoaded &store) {
    out.open();
    CopyPrinter(out, scope, store).print_pieces(false, [](const Piece &piece) {
        return text("store_shared(", piece.to, ", ", piece.loaded, ");");
    });
}

}  // namespace halation::tile
