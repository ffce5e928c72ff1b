// Maps, and stores to outputs.
#include "generators/backend/operand_reader.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// The register, within a run, that holds the run's n-th element.
int register_at(const AxisLayout &layout, int n) {
    int reg = 0;
    while (layout.offset(reg) != n) reg++;
    return reg;
}

// How many elements along the first axis one access to the buffer can move.
int access_width(const Op &op, const Halide::Parameter &buffer, const std::vector<Expr> &at,
                 const Expr &where) {
    if (op.axes.empty() || !moves_in_pieces(buffer, at, where, op.axes[0].name)) return 1;
    return std::min(op.axes[0].layout.run(), 16 / buffer.type().bytes());
}

// Opens the loops over a thread's runs of consecutive elements, each of which starts at register `start`.
void each_run(Printer &out, const Op &op, int length) {
    out.each_register(op.axes, 1, op.axes.size());
    out.along_row("start", op.axes[0], length);
}

void print_packed_map(Printer &out, const Op &op) {
    const std::string array = array_name(op.tile);
    const Call *read = as_tile_read(op.value);
    if (read != nullptr && read->args.size() == 2 && out.program.tiles.at(tile_name(read)).shared) {
        const int k_dimension = expr_uses_var(read->args[0], op.axes[0].name) ? 0 : 1;
        const Operand operand{tile_name(read), op.value, k_dimension, op.axes[1].layout, op.axes[0].layout};
        const int outer = operand.outer.registers(), words = operand.k.registers() / 2;
        out.open();
        OperandReader(out, operand).read("whole", outer, words, "0", "0");
        out.unrolled("o", outer);
        out.unrolled("w", words);
        return out.line(array, "[o][w] = whole[o][w];");
    }
    each_run(out, op, 2);
    const bool is_move = read != nullptr && out.program.architecture->has_bulk_copies;
    out.line(array, "[r1][start / 2] = ", is_move ? "moved(" : "(",
             out.print_pair(op.value, op.axes[0], "start", "start + 1"), ");");
}

void print_vector_load(Printer &out, const Op &op, const GuardedLoad &source, int width) {
    const Axis &axis = op.axes[0];
    const bool packed = out.program.tiles.at(op.tile).packed;
    const std::string type = type_name(op.value.type());
    const std::string vector =
        text("Vector<", packed ? "uint32_t" : type, ", ", packed ? width / 2 : width, ">");
    const auto loaded = [&](int reg) {
        const int n = axis.layout.offset(reg);
        return text("loaded", n / width * width, ".at[", n % width / (packed ? 2 : 1), "]");
    };
    const auto half = [&](int reg) {
        return text("half_of<", type, ">(", loaded(reg), ", ", axis.layout.offset(reg) % 2, ")");
    };
    const auto pair = [&](int reg) {
        return loaded(reg) == loaded(reg + 1) ? loaded(reg)
                                              : text("join(", half(reg), ", ", half(reg + 1), ")");
    };
    each_run(out, op, axis.layout.run());
    for (int first = 0; first < axis.layout.run(); first += width) {
        out.at_register(axis, text("start + ", register_at(axis.layout, first)));
        out.line("const auto loaded", first, " = ", out.print(source.where), " ? load_global<", vector, ">(",
                 out.address_in(source.load->param, source.load->args, op.value.type(), false),
                 ") : ", vector, "{};");
    }
    for (int reg = 0; reg < axis.layout.run(); reg += packed ? 2 : 1) {
        out.at_register(axis, text("start + ", reg));
        if (packed)
            out.line(array_name(op.tile), "[r1][(start + ", reg, ") / 2] = ", pair(reg), ";");
        else
            out.line(out.element(op.tile, op.axes), " = ", loaded(reg), ";");
    }
}

// The values of `count` consecutive elements, from element `first` of the run on, as one Vector.
std::string vector_of(Printer &out, const Op &op, int first, int count) {
    const Axis &axis = op.axes[0];
    const auto reg = [&](int n) { return text("start + ", register_at(axis.layout, first + n)); };
    const bool in_pairs = op.value.type().bits() == 16;
    std::string list;
    for (int n = 0; n < count; n += in_pairs ? 2 : 1) {
        out.at_register(axis, reg(n));
        list += (n > 0 ? ", " : "") +
                (in_pairs ? out.print_pair(op.value, axis, reg(n), reg(n + 1)) : out.print(op.value));
    }
    return text("Vector<", in_pairs ? "uint32_t" : type_name(op.value.type()), ", ",
                in_pairs ? count / 2 : count, ">{{", list, "}}");
}

// The shared tile of bytes, if the map only widens each of its elements to 16 bits where it stands.
const Tile *widened_source(const Printer &out, const Op &op) {
    if (op.reads().size() != 1 || op.axes.size() != 2 || op.value.type().bits() != 16) return nullptr;
    const Tile &source = out.program.tiles.at(*op.reads().begin());
    if (!source.shared || source.type.bytes() != 1 || source.inner != 0 || source.panel_width() == 0)
        return nullptr;
    const Expr own = own_element(source, op.axes);
    const Expr rest = substitute(own, make_zero(source.type), op.value);
    const AxisLayout &along_row = op.axes[0].layout;
    return is_scalar(rest, op.axes) && along_row.run() == 8 && along_row.offset(1) == 1 ? &source : nullptr;
}

void print_widening(Printer &out, const Op &op, const Tile &source) {
    each_run(out, op, 8);
    out.at_register(op.axes[0], "start");
    const std::vector<std::string> at{out.print(axis_variable(op.axes[0].name)),
                                      out.print(axis_variable(op.axes[1].name))};
    out.line("const auto bytes = load_shared<Vector<uint32_t, 2>>(", out.shared_element(source, at), ");");
    out.line("Vector<uint32_t, 4> words;");
    out.line("TILE_UNROLL for (int w = 0; w < 4; w++) words.at[w] = ",
             out.print_converted(op.value, "bytes.at[w / 2]", "w % 2 * 2", "w % 2 * 2 + 1"), ";");
    out.line("store_shared(", out.shared_element(out.program.tiles.at(op.tile), at), ", words);");
}

void print_shared_map(Printer &out, const Op &op) {
    const Tile &tile = out.program.tiles.at(op.tile);
    const bool in_runs =
        !op.axes.empty() && tile.inner == 0 && tile.panel_width() > 0 && op.axes[0].layout.run() > 1;
    const auto address = [&] {
        std::vector<std::string> coordinates;
        coordinates.reserve(op.axes.size());
        for (const Axis &axis : op.axes) coordinates.push_back(out.print(axis_variable(axis.name)));
        return out.shared_element(tile, coordinates);
    };
    out.open("if (", is_first_holder(out, op.axes), ")");
    if (!in_runs) {
        out.each_register(op.axes, 0, op.axes.size());
        return out.line("store_shared(", address(), ", ", out.print(op.value), ");");
    }
    if (const Tile *source = widened_source(out, op)) return print_widening(out, op, *source);
    const int run = op.axes[0].layout.run(), width = std::min(run, 16 / tile.type.bytes());
    each_run(out, op, run);
    for (int first = 0; first < run; first += width) {
        const std::string values = vector_of(out, op, first, width);
        out.at_register(op.axes[0], text("start + ", register_at(op.axes[0].layout, first)));
        out.line("store_shared(", address(), ", ", values, ");");
    }
}

// Opens the loops over rows and runs, and declares each row's address and condition outside the latter.
void each_stored_run(Printer &out, const Op &op, int length) {
    const auto is_of_row = [&](const Expr &e) {
        return op.axes.empty() || !expr_uses_var(e, op.axes[0].name);
    };
    out.each_register(op.axes, 1, op.axes.size());
    out.line("auto *const row = ", out.data_of(op.buffer, op.value.type(), true), " + ",
             out.offset_in(op.buffer, op.at, is_of_row), ";");
    out.line("const bool row_is_wanted = (", is_first_holder(out, op.axes), ") & ",
             out.print(conjuncts(op.where, is_of_row)), ";");
    if (op.axes.empty()) return;
    out.open("TILE_UNROLL for (int start = 0; start < ", op.axes[0].layout.registers(), "; start += ", length,
             ")");
}

void store_in_row(Printer &out, const Op &op, const std::string &value) {
    const auto is_of_column = [&](const Expr &e) {
        return !op.axes.empty() && expr_uses_var(e, op.axes[0].name);
    };
    out.line("if (row_is_wanted & ", out.print(conjuncts(op.where, is_of_column)), ") store_global(row + ",
             out.offset_in(op.buffer, op.at, is_of_column), ", ", value, ");");
}

// For a store that moves in pieces. With the register's part of the column spelt out, the compiler folds
// it into the instruction.
void store_piece(Printer &out, const Op &op, const std::string &of_thread, const std::string &of_register,
                 const std::string &value) {
    const auto is_of_column = [&](const Expr &e) { return expr_uses_var(e, op.axes[0].name); };
    out.at_coordinate(op.axes[0], of_thread);
    const std::string offset = out.offset_in(op.buffer, op.at, is_of_column);
    out.at_coordinate(op.axes[0], of_thread + " + " + of_register);
    out.line("if (row_is_wanted & ", out.print(conjuncts(op.where, is_of_column)), ") store_global(row + ",
             offset, " + (", of_register, "), ", value, ");");
}

// A quad of lanes holds 8 neighbours, two each. Four such groups change places, and each lane stores one.
void print_quad_store(Printer &out, const Op &op) {
    const Axis &axis = op.axes[0];
    each_stored_run(out, op, 8);
    out.line("Vector<uint32_t, 4> words;");
    out.line("TILE_UNROLL for (int w = 0; w < 4; w++) words.at[w] = ",
             out.print_pair(op.value, axis, "start + 2 * w", "start + 2 * w + 1"), ";");
    out.line("transpose_quad(words);");
    store_piece(out, op, axis.layout.warp.of("warp") + " + lane % 4 * 8", axis.layout.offset("start"),
                "words");
}

}  // namespace

void print_map(Printer &out, const Op &op) {
    const Printer::Block block(out);
    const Tile &tile = out.program.tiles.at(op.tile);
    if (tile.shared) return print_shared_map(out, op);
    if (const std::optional<GuardedLoad> source = as_guarded_load(op.value))
        if (const int width = access_width(op, source->load->param, source->load->args, source->where);
            width > 1)
            return print_vector_load(out, op, *source, width);
    if (tile.packed) return print_packed_map(out, op);
    if (print_bounded_choice(out, op)) return;
    out.each_register(op.axes, 0, op.axes.size());
    out.line(out.element(op.tile, op.axes), " = ", out.print(op.value), ";");
}

void print_store(Printer &out, const Op &op) {
    const Printer::Block block(out);
    out.open();
    const int width = access_width(op, op.buffer, op.at, op.where);
    if (width == 1) {
        each_stored_run(out, op, 1);
        if (!op.axes.empty()) out.at_register(op.axes[0], "start");
        return store_in_row(out, op, out.print(op.value));
    }
    const AxisLayout &layout = op.axes[0].layout;
    if (op.value.type().bits() == 16 && width == 2 && layout.lane == Digit{1, 4, 2} &&
        layout.registers() % 8 == 0 && tile_reads(op.where).empty())
        return print_quad_store(out, op);
    each_stored_run(out, op, layout.run());
    for (int first = 0; first < layout.run(); first += width) {
        const std::string values = vector_of(out, op, first, width);
        store_piece(out, op, layout.warp.of("warp") + " + " + layout.lane.of("lane"),
                    layout.offset(text("(start + ", register_at(layout, first), ")")), values);
    }
}

}  // namespace halation::tile
