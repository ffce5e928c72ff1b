// Maps, to registers and to shared memory.
#include "generators/backend/print/operand_reader.h"

namespace halation::tile {
namespace {

// Opens the loops over a thread's runs of consecutive elements, each of which starts at register `start`.
Scope each_run(Writer &out, const Scope &scope, const Map &map, int length) {
    Scope row = each_register(out, scope, map.axes, 1, map.axes.size());
    along_row(out, "start", map.axes[0], length);
    return row;
}

// Nothing unless the map is a whole shared tile, which can then be read as an operand is.
std::optional<Operand> as_shared_operand(const Scope &scope, const Map &map) {
    const Call *read = as_tile_read(map.value);
    if (read == nullptr || read->args.size() != 2 || map.axes[0].in_slices) return std::nullopt;
    const Tile &source = scope.tile(tile_name(read));
    const Axis &k = map.axes[0], &outer = map.axes[1];
    const int k_dimension = uses(read->args[0], k) ? 0 : 1;
    if (!source.shared || source.panel_width() == 0 || as_axis(read->args[k_dimension], {k}) == nullptr ||
        as_axis(read->args[1 - k_dimension], {outer}) == nullptr)
        return std::nullopt;
    return Operand{map.value, source.name, k_dimension, outer.layout, k.layout};
}

void print_packed(Writer &out, const Scope &scope, const Map &map) {
    const std::string array = array_name(map.tile);
    if (const std::optional<Operand> operand = as_shared_operand(scope, map)) {
        const int outer = operand->outer.registers(), words = operand->k.registers() / 2;
        out.open();
        OperandReader(out, scope, *operand, map.axes).read("whole", outer, words, "0", "0");
        out.unrolled("o", outer);
        out.unrolled("w", words);
        return out.line(array, "[o][w] = whole[o][w];");
    }
    const Scope row = each_run(out, scope, map, 2);
    // An asynchronous instruction may still be reading the register that this overwrites.
    const bool is_move =
        as_tile_read(map.value) != nullptr && scope.program().architecture->multiplies_asynchronously();
    out.line(array, "[r1][start / 2] = ", is_move ? "moved(" : "(",
             print_pair(row, map.value, map.axes[0], "start", "start + 1"), is_move ? ", start / 2);" : ");");
}

void print_vector_load(Writer &out, const Scope &scope, const Map &map, const GuardedLoad &source,
                       int width) {
    const Axis &axis = map.axes[0];
    const bool packed = scope.tile(map.tile).packed;
    const std::string type = type_name(map.value.type());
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
    const Scope row = each_run(out, scope, map, axis.layout.run());
    for (int first = 0; first < axis.layout.run(); first += width) {
        const Scope here = row.at_register(axis, text("start + ", register_at(axis.layout, first)));
        out.line("const auto loaded", first, " = ", here.print(source.where), " ? load_global<", vector, ">(",
                 here.address_of(source.load), ") : ", vector, "{};");
    }
    for (int reg = 0; reg < axis.layout.run(); reg += packed ? 2 : 1)
        if (packed)
            out.line(array_name(map.tile), "[r1][(start + ", reg, ") / 2] = ", pair(reg), ";");
        else
            out.line(row.at_register(axis, text("start + ", reg)).element(map.tile, map.axes), " = ",
                     loaded(reg), ";");
}

// True if each warp holds whole 8 x 8 matrices.
bool goes_by_matrices(const Scope &scope, const Map &map) {
    return scope.program().architecture->has(kMatrixStores) && map.value.type().bits() == 16 &&
           map.axes.size() == 2 && map.axes[0].layout.is_in_quads() &&
           map.axes[1].layout.lane == Digit{4, 8, 1} && !map.axes[0].in_slices;
}

void print_matrices(Writer &out, const Scope &scope, const Map &map) {
    const Axis &columns = map.axes[0], &rows = map.axes[1];
    const Scope row = each_run(out, scope, map, 8);
    declare_words(out, row, map.value, columns);
    out.line("store_matrices(",
             scope.shared_address(
                 scope.tile(map.tile),
                 text(rows.layout.warp.of("warp"), " + lane % 8 + ", rows.layout.offset("r1")),
                 text(columns.layout.warp.of("warp"), " + lane / 8 * 8 + ", columns.layout.offset("start"))),
             ", words);");
}

void print_rolled(Writer &out, const Scope &scope, const Map &map) {
    const Program &program = scope.program();
    out.open("TILE_UNROLL_BY(1) for (uint32_t row = warp; row < ", map.axes[1].extent,
             "; row += ", program.directives.warps, ")");
    out.open("TILE_UNROLL_BY(2) for (uint32_t column = lane; column < ", map.axes[0].extent,
             "; column += ", program.architecture->warp_size, ")");
    const Scope here = scope.at_coordinate(map.axes[1], "row").at_coordinate(map.axes[0], "column");
    out.line("store_shared(", here.shared_element(scope.tile(map.tile), map.axes), ", ",
             here.print(map.value), ");");
}

void print_shared(Writer &out, const Scope &scope, const Map &map) {
    const Tile &tile = scope.tile(map.tile);
    if (tile.directives.rolled) return print_rolled(out, scope, map);
    out.open("if (", is_first_holder(scope.program(), map.axes), ")");
    if (tile.inner != 0 || tile.panel_width() == 0 || map.axes[0].layout.run() == 1) {
        const Scope here = each_register(out, scope, map.axes);
        return out.line("store_shared(", here.shared_element(tile, map.axes), ", ", here.print(map.value),
                        ");");
    }
    if (print_widening(out, scope, map)) return;
    if (goes_by_matrices(scope, map)) return print_matrices(out, scope, map);
    const Axis &axis = map.axes[0];
    const int run = axis.layout.run(), width = std::min(run, 16 / tile.type.bytes());
    const Scope row = each_run(out, scope, map, run);
    for (int first = 0; first < run; first += width) {
        const Scope here = row.at_register(axis, text("start + ", register_at(axis.layout, first)));
        out.line("store_shared(", here.shared_element(tile, map.axes), ", ",
                 vector_of(row, map.value, axis, first, width), ");");
    }
}

}  // namespace

void print(Writer &out, const Scope &scope, const Map &map) {
    const Tile &tile = scope.tile(map.tile);
    if (tile.shared) return print_shared(out, scope, map);
    if (const std::optional<GuardedLoad> source = as_guarded_load(map.value))
        if (const int width = access_width(map.axes, source->load->param, source->load->args, source->where);
            width > 1)
            return print_vector_load(out, scope, map, *source, width);
    if (tile.packed) return print_packed(out, scope, map);
    if (print_bounded_choice(out, scope, map)) return;
    // An instruction takes only one operand from the registers that lanes share, and would need the rest
    // moved.
    if (map.axes.empty() && !tile.per_step && tile.type == Halide::Float(32) &&
        scope.program().architecture->has(kEagerAssembler))
        return out.line(array_name(map.tile), " = bit_cast<float>(bit_cast<uint32_t>(float(",
                        scope.print(map.value), ")) | (lane & hidden_zero()));");
    const Scope here = each_register(out, scope, map.axes);
    out.line(here.element(map.tile, map.axes), " = ", here.print(map.value), ";");
}

}  // namespace halation::tile
