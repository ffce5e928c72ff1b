// Copies by gathers: each lane moves pieces of 16 bytes.
#include "generators/backend/print/copy_printer.h"

namespace halation::tile {

void CopyPrinter::declare_indices(Names &declared) {
    for (const IndexLoad &index : plan_.index_loads)
        if (declared.insert(index.registers).second)
            out_.line("int32_t ", index.registers, "[", line_registers(), "]{};");
}

void CopyPrinter::declare_loaded() {
    out_.line(piece_type(), " ", name_, "loaded[", is_list() ? line_registers() : passes(), "][",
              is_list() ? 1 : columns(), "]{};");
}

void CopyPrinter::print_look_ups(const LookUp &look_up) {
    if (plan_.index_loads.empty()) return;
    const Writer::Braces loop(out_);
    out_.unrolled("n", line_registers());
    for (const IndexLoad &index : plan_.index_loads)
        if (look_up.takes(index))
            out_.line(index.registers, "[n] = ", at_own_line("n").print(index.load), ";");
}

void CopyPrinter::wait_until_empty() {
    out_.line("barrier_wait(", scope_.ring_barrier(tile_, true), ", (", scope_.fills(tile_), " / ",
              tile_.depth, " + 1) % 2);");
}

// Even the normal policy is slower than none.
void CopyPrinter::for_each_policy(const std::function<void(const char *policy)> &print) {
    if (!plan_.streamed.defined()) return print("");
    const char *const evict_first = ", evict_first()";
    if (Halide::Internal::is_const_one(plan_.streamed)) return print(evict_first);
    out_.open("if (", scope_.print(plan_.streamed), ")");
    print(evict_first);
    out_.open_else();
    print("");
    out_.close();
}

void CopyPrinter::print_gather() {
    declare_lines();
    if (tile_.directives.engine == CopyEngine::direct) return print_direct_loads();
    if (tile_.from_producer) wait_until_empty();
    if (plan_.checked) {
        declare_lines_are_whole();
        out_.open("if (!all_lanes(", name_, "whole && lines_are_whole))");
        print_elements();
        out_.open_else();
    }
    const std::string guard =
        plan_.may_pass_end ? text("if (", scope_.print(step_variable() < scope_.program().steps), ") ") : "";
    for_each_policy([&](const char *policy) {
        print_pieces(true, [&](const Piece &piece) {
            return text(guard, "copy_async<", piece_bytes(), ">(", piece.to, ", ", piece.from, ", ",
                        piece.present, policy, ");");
        });
    });
    if (plan_.checked) out_.close();
    if (!tile_.from_producer) return;
    const std::string full = scope_.ring_barrier(tile_, false);
    out_.line("barrier_track_copies(", full, ");");
    out_.line("sync_warp();");
    out_.line("if (lane == 0) barrier_arrive(", full, ");");
}

// The lanes' pieces land side by side, so each lane takes the piece that the swizzle puts in its place.
void CopyPrinter::print_direct_loads() {
    const Writer::Braces braces(out_);
    out_.open();
    out_.line("const uint32_t lane = piece_in_place(lane_index());");
    print_pieces(true, [](const Piece &piece) {
        return text("copy_direct(", piece.to, ", ", piece.from, ", ", piece.present, ");");
    });
}

void CopyPrinter::declare_lines() { declare_lines_of("lines", plan_.buffer, plan_.at); }

void CopyPrinter::declare_lines_of(const std::string &lines, const Halide::Parameter &buffer,
                                   const std::vector<Expr> &at) {
    out_.line("const ", type_name(buffer.type()), " *", lines, "[", line_registers(), "];");
    out_.line("TILE_UNROLL for (int n = 0; n < ", line_registers(), "; n++) ", lines,
              "[n] = ", scope_.data_of(buffer), " + ",
              at_own_line("n").offset_in(buffer, at, [&](const Expr &index) { return is_of_line(index); }),
              ";");
}

void CopyPrinter::print_pieces(bool from_lines, const Move &move) {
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
    const std::string to = text(
        scope_.shared_address(tile_, in_tile(text(first_row, " % 8 + lane / ", lanes_in_row)),
                              column_in_tile()),
        " + ", first_row, " / 8 * ", 8 * (tile_.panel_width() > 0 ? tile_.panel_width() : tile_.row_bytes()));
    const std::string pitch = text(" * int64_t(", name_, "pitch)"),
                      of_lane = plan_.lines_are_rows ? text("lane % ", lanes_in_row)
                                                     : in_tile(text("lane / ", lanes_in_row));
    const std::string from = plan_.checked
                                 ? text("line + (", name_, "origin + int32_t(", of_lane, ")", pitch, ") + ",
                                        plan_.lines_are_rows ? text("c * ", lanes_in_row) : first_row, pitch)
                                 : text("line + ", offset_across(text(of_lane, " * ", plan_.piece)),
                                        " + c * ", lanes_in_row * plan_.piece);
    const int rows_of_last = tile_.rows() - (plan_.warps - 1) * plan_.rows;
    const bool is_ragged = columns() * lanes_in_row * piece_bytes() > row_bytes();
    out_.line(is_ragged ? text("if (column < ", axes_[tile_.inner].extent, ") ") : "",
              overshoots() ? text("if (", first_row, " + ", rows_at_once(), " <= ", rows_of_last, " || ",
                                  in_tile("row"), " < ", tile_.rows(), ") ")
              : plan_.rows % rows_at_once() == 0 ? ""
                                                 : text("if (row < ", plan_.rows, ") "),
              move({from, to, at_row_and_column().print(plan_.where), name_ + "loaded[pass][c]"}));
}

void CopyPrinter::fetch_row_line() {
    out_.line("const auto *const line = from_lane(lines[pass * ", rows_at_once(), " / ", lanes_,
              "], int(row % ", lanes_, "));");
}

void CopyPrinter::fetch_column_line(const std::string &first) {
    const auto from = [&](int later) {
        return text("from_lane(lines[", first, " + ", later, "], int(column % ", lanes_, "))");
    };
    out_.line("const ", element_, " *line = ", from(0), ";");
    for (int n = 1; n * lanes_ < plan_.lanes_in_row * plan_.piece; n++)
        out_.line("if (const auto *const later = ", from(n), "; column / ", lanes_, " == ", first, " + ", n,
                  ") line = later;");
}

void declare_copy_state(Writer &out, const Scope &scope, const Ops &ops) {
    Names copied, loaded, declared;
    for_each_op(ops, [&](const Op &op) {
        if (op.is<Copy>() && op.as<Copy>()->plan.checked) copied.insert(name_of(*op.as<Copy>()));
        if (op.is<Convert>()) CopyPrinter(out, scope, *op.as<Convert>()).declare_beside();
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
    if (!look_up.is_repeated) CopyPrinter(out, scope, look_up).print_look_ups(look_up);
}

void print(Writer &out, const Scope &scope, const Copy &copy) {
    out.open();
    CopyPrinter printer(out, scope, copy);
    if (copy.plan.conversion.defined()) return printer.print_unconverted();
    if (copy.plan.tries_one_box) printer.print_one_box();
    if (copy.plan.box_rows == 0) return printer.print_gather();
    printer.print_boxes();
    const Transfer by_rows{copy, copy.plan.by_rows()};
    CopyPrinter otherwise(out, scope, by_rows);
    Names declared;
    otherwise.declare_indices(declared);
    otherwise.print_look_ups(LookUp{by_rows});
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
