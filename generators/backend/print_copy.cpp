// Copies from an input to a shared tile. An address must be a sum of a part that depends on one axis,
// the line, and a part that depends on the other. Each lane works out one line's address, and the
// lanes then trade these, so that a costly address (a table look-up, a division) is computed once.
#include <numeric>

#include "generators/backend/printer.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// Replaces the loads inside an address with reads of variables, which look_up fills beforehand.
class HoistLookUps : public IRMutator {
public:
    std::vector<Expr> loads;

private:
    Expr guard_ = const_true();

    using IRMutator::visit;
    Expr visit(const Call *op) override {
        if (op->is_intrinsic(Call::if_then_else)) {
            std::vector<Expr> args{mutate(op->args[0])};
            for (size_t n = 1; n < op->args.size(); n++) {
                const ScopedValue<Expr> within(guard_,
                                               simplify(guard_ && (n == 1 ? op->args[0] : !op->args[0])));
                args.push_back(mutate(op->args[n]));
            }
            return Call::make(op->type, Call::if_then_else, args, op->call_type);
        }
        if (op->call_type != Call::Image || op->type != Halide::Int(32)) return IRMutator::visit(op);
        loads.push_back(is_const_one(guard_)
                            ? Expr(op)
                            : Call::make(op->type, Call::if_then_else, {guard_, op, 0}, Call::PureIntrinsic));
        return axis_variable(text("looked_up", loads.size() - 1));
    }
};

class CopyPrinter {
public:
    CopyPrinter(Printer &out, const Op &op)
        : out_(out),
          op_(op),
          tile_(out.program.tiles.at(op.tile)),
          lanes_(out.program.architecture->warp_size),
          warps_(tile_.from_producer ? 1 : out.program.directives.warps),
          element_(type_name(tile_.type)) {
        const std::optional<GuardedLoad> source = as_guarded_load(op.value);
        if (!source || op.axes.empty())
            refuse(op.tile, "a shared tile of an input must hold its elements unchanged, or 0");
        buffer_ = source->load->param;
        where_ = source->where;
        HoistLookUps hoist;
        for (const Expr &index : source->load->args) at_.push_back(hoist.mutate(index));
        look_ups_ = hoist.loads;
        op.axes.size() == 1 ? plan_list() : plan_rectangle(source->load->args);
        if (tile_.directives.engine == CopyEngine::bulk) plan_boxes();
    }

    // `declared` has the names that the scope already holds.
    void declare(std::set<std::string> &declared) {
        if (checked_ && !out_.peeks) declare_whole_across();
        declare_look_ups(declared);
        if (tile_.directives.engine == CopyEngine::registers && !out_.peeks)
            out_.line(piece_type(), " ", op_.tile, "_loaded[", is_list() ? line_registers() : passes(), "][",
                      is_list() ? 1 : columns(), "];");
    }

    void print() {
        const Printer::Block block(out_);
        out_.open();
        if (op_.kind == Kind::look_up) return print_look_ups();
        if (op_.kind == Kind::warm) return print_warm();
        if (tile_.directives.engine == CopyEngine::bulk) return print_bulk();
        if (tile_.from_producer) wait_until_empty();
        print_gather();
    }

private:
    Printer &out_;
    const Op &op_;
    const Tile &tile_;
    const int lanes_, warps_;
    const std::string element_;
    Halide::Parameter buffer_;
    std::vector<Expr> at_, look_ups_;
    Expr where_;
    int line_axis_ = 0;
    int lines_ = 0;  // whose addresses a warp works out
    int rows_ = 0;   // that a warp copies
    int piece_ = 1;  // elements in one access
    int lanes_in_row_ = 1;
    int box_ = 0;           // if not 0, the lines are only the first and last rows of boxes this tall
    bool checked_ = false;  // only a test at run time can tell that pieces are whole and aligned

    bool is_list() const { return op_.axes.size() == 1; }
    bool streams() const {
        return tile_.directives.streamed && !is_list() && out_.program.architecture->is_nvidia;
    }
    bool lines_are_rows() const { return is_list() || line_axis_ != tile_.inner; }
    const Axis &line_axis() const { return op_.axes[line_axis_]; }
    const Axis &other_axis() const { return op_.axes[1 - line_axis_]; }
    int line_registers() const { return (lines_ + lanes_ - 1) / lanes_; }
    int rows_at_once() const { return lanes_ / lanes_in_row_; }
    int passes() const { return (rows_ + rows_at_once() - 1) / rows_at_once(); }
    int columns() const { return tile_.extents[tile_.inner] / piece_ / lanes_in_row_; }
    std::string piece_type() const { return text("Vector<uint32_t, ", piece_ * tile_.type.bytes() / 4, ">"); }
    // Copies that look up the same indices share them. With a register for each, the move from one to the
    // other would wait for the load.
    std::string look_up_name(size_t n) const {
        const std::string what = text(look_ups_[n], " ", line_axis_, " ", lines_, " ", box_, " ",
                                      lines_are_rows(), " ", op_.count);
        return text("indices", out_.look_ups.emplace(what, out_.look_ups.size()).first->second);
    }

    std::string in_share(const std::string &row) const {
        return warps_ > 1 ? text("warp * ", rows_, " + ", row) : row;
    }

    int share_of_a_warp(int extent) const {
        if (extent % warps_ != 0)
            refuse(op_.tile, "its ", extent, " rows do not divide among ", warps_, " warps");
        return extent / warps_;
    }

    void plan_list() {
        if (tile_.type.bytes() != 4 || tile_.directives.engine == CopyEngine::bulk)
            refuse(op_.tile, "a copy of one dimension moves 4-byte elements, and not in bulk");
        lines_ = rows_ = share_of_a_warp(tile_.extents[0]);
    }

    void plan_rectangle(const std::vector<Expr> &indices) {
        const std::string &inner = op_.axes[tile_.inner].name;
        const bool looks_up_columns = std::any_of(
            look_ups_.begin(), look_ups_.end(), [&](const Expr &load) { return expr_uses_var(load, inner); });
        line_axis_ = looks_up_columns ? tile_.inner : 1 - tile_.inner;
        for (const Expr &index : indices)
            if (expr_uses_var(index, "x0") && expr_uses_var(index, "x1"))
                refuse(op_.tile, "its index ", index, " mixes both of its dimensions");
        if (tile_.panel_width() == 0)
            refuse(op_.tile, "its rows of ", tile_.row_bytes(), " bytes are not a multiple of 16");
        rows_ = share_of_a_warp(tile_.rows());
        lines_ = lines_are_rows() ? rows_ : line_axis().extent;
        piece_ = 16 / tile_.type.bytes();
        // 8 lanes read one 128-byte line of the cache; more if the warp has too few rows to be busy.
        lanes_in_row_ = std::gcd(tile_.row_bytes() / 16, std::max(tile_.directives.widest_panel / 16,
                                                                  lanes_ / std::gcd(rows_, lanes_)));
        checked_ = !moves_in_pieces(buffer_, indices, where_, inner);
        if (checked_ && (line_registers() > 1 || tile_.directives.engine != CopyEngine::asynchronous))
            refuse(op_.tile, "its pieces may be unaligned, which needs the asynchronous engine and at most ",
                   lanes_, " lines for each warp");
    }

    // Places the line axis at the lane's n-th line.
    void at_own_line(const std::string &n) {
        const std::string index = text("(", n, " * ", lanes_, " + lane) % ", lines_);
        if (box_ > 0)
            out_.at_coordinate(line_axis(), text(index, " / 2 * ", box_, " + lane % 2 * ", box_ - 1));
        else
            out_.at_coordinate(line_axis(), lines_are_rows() ? in_share(index) : index);
        for (size_t load = 0; load < look_ups_.size(); load++)
            out_.at_coordinate({text("looked_up", load), 0, {}}, text(look_up_name(load), "[", n, "]"));
    }

    void declare_look_ups(std::set<std::string> &declared) {
        for (size_t n = 0; n < look_ups_.size(); n++)
            if (declared.insert(look_up_name(n)).second)
                out_.line("int32_t ", look_up_name(n), "[", line_registers(), "];");
    }

    void look_up_now() {
        std::set<std::string> declared;
        declare_look_ups(declared);
        print_look_ups();
    }

    void print_look_ups() {
        if (look_ups_.empty()) return;
        const Printer::Block loop(out_);
        out_.unrolled("n", line_registers());
        at_own_line("n");
        for (size_t n = 0; n < look_ups_.size(); n++)
            out_.line(look_up_name(n), "[n] = ", out_.print(look_ups_[n]), ";");
    }

    bool is_of_line(const Expr &index) const { return is_list() || !expr_uses_var(index, other_axis().name); }
    std::string offset_across() {
        return out_.offset_in(buffer_, at_, [&](const Expr &index) { return !is_of_line(index); });
    }

    void declare_lines() {
        out_.line("const ", element_, " *lines[", line_registers(), "];");
        at_own_line("n");
        out_.line("TILE_UNROLL for (int n = 0; n < ", line_registers(),
                  "; n++) lines[n] = ", out_.data_of(buffer_, tile_.type), " + ",
                  out_.offset_in(buffer_, at_, [&](const Expr &index) { return is_of_line(index); }), ";");
    }

    void print_warm() {
        if (checked_ || is_list()) return;
        declare_lines();
        // A prefetch brings 64 bytes. Lanes that have the same line take different parts of it.
        const int sharers = std::max(lanes_ / lines_, 1), per_part = 64 / tile_.type.bytes();
        out_.unrolled("n", line_registers());
        out_.open("TILE_UNROLL for (int first = 0; first < ", other_axis().extent,
                  "; first += ", sharers * per_part, ")");
        out_.line("const int column = first + lane / ", lines_, " * ", per_part, ";");
        out_.at_coordinate(other_axis(), "column");
        out_.line("if (column < ", other_axis().extent, " && ", out_.print(where_),
                  ") prefetch_global(lines[n] + ", offset_across(), ");");
    }

    // `slot` indexes the registers of a copy that goes through them.
    void move_piece(const std::string &wanted, const std::string &to, const std::string &from,
                    const std::string &slot) {
        const std::string loaded = op_.tile + "_loaded" + slot, present = out_.print(where_);
        const std::string guard = wanted.empty() ? "" : "if (" + wanted + ") ";
        if (op_.kind == Kind::copy)
            out_.line(guard, streams() ? "stream_async<" : "copy_async<", piece_ * tile_.type.bytes(), ">(",
                      to, ", ", from, ", ", present, ");");
        else if (op_.kind == Kind::load_ahead)
            out_.line(guard, loaded, " = ", present, " ? load_global<", piece_type(), ">(", from,
                      ") : ", piece_type(), "{};");
        else
            out_.line(guard, "store_shared(", to, ", ", loaded, ");");
    }

    // With `row` (within the warp's share) and `column` declared, declares the element's address `from`.
    void locate(const std::string &line_register) {
        out_.at_coordinate(op_.axes[1 - tile_.inner], in_share("row"));
        out_.at_coordinate(op_.axes[tile_.inner], "column");
        if (op_.kind == Kind::store_loaded) return;
        out_.line("const ", element_, " *const line = from_lane(lines[", line_register, "], int(",
                  lines_are_rows() ? "row" : "column", " % ", lanes_, "));");
    }

    void print_pieces() {
        const Printer::Block loops(out_);
        if (is_list()) {
            out_.unrolled("n", line_registers());
            at_own_line("n");
            return move_piece(text("n * ", lanes_, " + lane < ", lines_),
                              out_.shared_element(tile_, {out_.print(axis_variable("x0"))}), "lines[n]",
                              "[n][0]");
        }
        const auto each_column = [&] {
            out_.unrolled("c", columns());
            out_.line("const uint32_t column = (c * ", lanes_in_row_, " + lane % ", lanes_in_row_, ") * ",
                      piece_, ";");
        };
        const auto each_row = [&] {
            out_.unrolled("pass", passes());
            out_.line("const uint32_t row = pass * ", rows_at_once(), " + lane / ", lanes_in_row_, ";");
        };
        lines_are_rows() ? each_row() : each_column();
        locate(lines_are_rows() ? text("pass * ", rows_at_once(), " / ", lanes_) : "0");
        lines_are_rows() ? each_column() : each_row();
        // Spelling out the constant parts of both addresses lets the compiler fold them into the instruction.
        const std::string first_row = text("pass * ", rows_at_once());
        const std::string to = text(
            out_.shared_address(tile_, in_share(text(first_row, " % 8 + lane / ", lanes_in_row_)), "column"),
            " + ", first_row, " / 8 * ", 8 * tile_.panel_width());
        std::string from;
        if (checked_) {
            const std::string pitch = text(" * int64_t(", op_.tile, "_pitch)");
            from = text(
                "line + (", op_.tile, "_origin + int32_t(",
                lines_are_rows() ? text("lane % ", lanes_in_row_) : in_share(text("lane / ", lanes_in_row_)),
                ")", pitch, ") + ", lines_are_rows() ? text("c * ", lanes_in_row_) : first_row, pitch);
        } else {
            out_.at_coordinate(other_axis(), text("lane % ", lanes_in_row_, " * ", piece_));
            from = text("line + ", offset_across(), " + c * ", lanes_in_row_ * piece_);
            out_.at_coordinate(other_axis(), "column");
        }
        move_piece(rows_ % rows_at_once() == 0 ? "" : text("row < ", rows_), to, from, "[pass][c]");
    }

    // Whether a copy may go in pieces has two parts. This one is the same for every step: across the
    // lines, the pieces are whole and lie at one pitch.
    void declare_whole_across() {
        if (expr_uses_var(where_, line_axis().name))
            refuse(op_.tile, "its condition may not depend on its lines");
        for (const Expr &index : at_)
            if (!is_of_line(index) && expr_uses_var(index, "step"))
                refuse(op_.tile,
                       "its pieces may be unaligned, and then only its lines may move from step to step");
        const int unit = lines_are_rows() ? piece_ : 1;
        out_.at_coordinate(other_axis(), "0");
        out_.line("const int64_t ", op_.tile, "_origin = ", offset_across(), ";");
        out_.at_coordinate(other_axis(), text(unit));
        out_.line("const int32_t ", op_.tile, "_pitch = int32_t(", offset_across(), " - ", op_.tile,
                  "_origin);");
        out_.line("bool ", op_.tile, "_whole = true;");
        const Printer::Block loop(out_);
        out_.open("TILE_UNROLL_BY(1) for (uint32_t n = 0; n < ", other_axis().extent, "; n += ", lanes_, ")");
        out_.line("const uint32_t own = (n + lane) % ", other_axis().extent, ", first = own / ", unit, " * ",
                  unit, ";");
        out_.at_coordinate(other_axis(), "first");
        out_.line("const int64_t offset = ", op_.tile, "_origin + int64_t(own / ", unit, ") * ", op_.tile,
                  "_pitch;");
        out_.line("const bool present = ", out_.print(where_), ";");
        out_.at_coordinate(other_axis(), "own");
        out_.line(op_.tile, "_whole &= present == ", out_.print(where_), " && (!present || (offset % ",
                  piece_, " == 0 && ", offset_across(), " == offset + (own - first)));");
    }

    // A condition that the lane's line starts an aligned piece, or continues one.
    std::string is_line_whole() {
        if (lines_are_rows()) return "uint64_t(lines[0]) % 16 == 0";
        out_.line("const ", element_, " *const start = from_lane(lines[0], int(lane / ", piece_, " * ",
                  piece_, "));");
        return text("lines[0] == start + lane % ", piece_, " && uint64_t(start) % 16 == 0");
    }

    void print_elements() {
        const int width = tile_.extents[tile_.inner], count = rows_ * width;
        out_.open("TILE_UNROLL_BY(4) for (uint32_t first = 0; first < ", count, "; first += ", lanes_, ")");
        out_.line("const uint32_t row = (first + lane) / ", width, ", column = (first + lane) % ", width,
                  ";");
        locate("0");
        out_.line("if (row < ", rows_, ") store_shared(",
                  out_.shared_address(tile_, in_share("row"), "column"), ", ", out_.print(where_),
                  " ? load_global<", element_, ">(line + ", offset_across(), ") : ", element_, "{});");
        out_.close();
    }

    void print_gather() {
        if (op_.kind != Kind::store_loaded) declare_lines();
        if (checked_) {
            const std::string line_is_whole = is_line_whole();
            out_.open("if (!all_lanes(", op_.tile, "_whole && ", line_is_whole, "))");
            print_elements();
            out_.close(" else");
            out_.open();
        }
        print_pieces();
        if (checked_) out_.close();
        if (!tile_.from_producer) return;
        const std::string full = out_.ring_barrier(tile_, false);
        out_.line("barrier_track_copies(", full, ");");
        out_.line("sync_warp();");
        out_.line("if (lane == 0) barrier_arrive(", full, ");");
    }

    // A new barrier counts as having finished a phase of odd parity, so the first round does not wait.
    void wait_until_empty() {
        out_.line("barrier_wait(", out_.ring_barrier(tile_, true), ", (", out_.fills(tile_), " / ",
                  tile_.depth, " + 1) % 2);");
    }

    void plan_boxes() {
        box_ = tile_.directives.box_rows;
        if (at_.size() != 5 || is_list() || !lines_are_rows() || tile_.panel_width() != 128 || box_ < 8 ||
            box_ % 8 != 0 || rows_ % box_ != 0 || rows_ / box_ > lanes_ / 2 ||
            expr_uses_var(where_, line_axis().name))
            refuse(op_.tile,
                   "a bulk copy needs a 5-dimensional input, rows of a multiple of 128 bytes, and its ",
                   rows_, " rows cut into at most ", lanes_ / 2, " boxes of a multiple of 8");
        lines_ = 2 * rows_ / box_;
    }

    // A pair of lanes looks at the two ends of a box. The tensor map's bounds stand in for the condition.
    void print_bulk() {
        at_own_line("0");
        out_.at_coordinate(other_axis(), "0");
        std::string is_box = "true";
        for (size_t n = 0; n < at_.size(); n++) {
            out_.line("const int32_t c", n, " = ", out_.print(at_[n]),
                      n == 1 ? text(" - int32_t(lane % 2) * ", box_ - 1) : "", ";");
            bool varies = n == 1 || expr_uses_var(at_[n], line_axis().name);
            for (size_t load = 0; load < look_ups_.size(); load++)
                varies |= expr_uses_var(at_[n], text("looked_up", load));
            if (varies) is_box += text(" & (c", n, " == from_partner(c", n, ", 1))");
        }
        out_.line("const bool in_boxes = all_lanes(", is_box, ") && ", out_.binding("box_starts"), " != 0;");
        wait_until_empty();
        const std::string full = out_.ring_barrier(tile_, false);
        out_.open("if (in_boxes)");
        out_.line("if (lane == 0) barrier_arrive_expecting(", full, ", ", tile_.stage_bytes(), ");");
        out_.line("sync_warp();");
        out_.open("if (lane % 2 == 0 && (", out_.binding("box_starts"), " >> lane / 2 & 1) != 0)");
        out_.unrolled("panel", tile_.row_bytes() / 128);
        out_.line("copy_box(", out_.stage_of(tile_), " + (panel * ", rows_, " + lane / 2 * ", box_,
                  ") * 128, &", out_.binding(plain_name(buffer_.name()) + "_map"), ", ", full,
                  ", c0 + panel * ", 128 / tile_.type.bytes(), ", c1, c2, c3, c4);");
        out_.close();
        out_.close();
        out_.close(" else");
        out_.open();
        box_ = 0;
        lines_ = rows_;
        look_up_now();
        print_gather();
    }
};

}  // namespace

void declare_copy_state(Printer &out, const Op &copy, std::set<std::string> &declared) {
    CopyPrinter(out, copy).declare(declared);
}

void print_copy(Printer &out, const Op &op) { CopyPrinter(out, op).print(); }

}  // namespace halation::tile
