// The first try of an attempt. It keeps its inputs, so registers are short, and left alone the assembler
// would start every element before it packs any. So the maps go a slice at a time, and each slice seems
// to need an earlier one.
#include "generators/backend/printer.h"

namespace halation::tile {
namespace {

void print_all(Printer &out, const std::vector<Op> &ops) {
    for (const Op &op : ops) {
        out.begin(op);
        out.line("// ", op.tile);
        (op.kind == Kind::map ? print_map : print_reduction)(out, op);
    }
}

// Makes the scan seem to depend on the slice before the last.
void print_dependence(Printer &out, const Op &scan, const Op &packing) {
    const Printer::Block block(out);
    out.open("if (slice >= ", 2 * kSlice, ")");
    {
        const Printer::Block loops(out);
        out.unrolled("r", packing.axes[1].layout.registers());
        out.unrolled("w", kSlice / 2);
        out.line("zero &= ", array_name(packing.tile), "[r][slice / 2 - ", kSlice, " + w];");
    }
    out.each_register(scan.axes, 0, scan.axes.size());
    const std::string element = out.element(scan.tile, scan.axes);
    out.line(element, " = bit_cast<float>(bit_cast<uint32_t>(", element, ") | zero);");
}

}  // namespace

void print_try(Printer &out, const std::vector<Op> &ops) {
    std::vector<Op> maps, reductions;
    for (auto op = ops.begin() + 1; op != ops.end(); ++op)
        (op->kind == Kind::map ? maps : reductions).push_back(*op);
    if (maps.empty() || !out.program.tiles.at(maps.back().tile).packed ||
        !out.program.architecture->is_nvidia)
        return print_all(out, ops);
    const Op &scan = ops.front(), &packing = maps.back();
    print_all(out, {scan});
    out.line("uint32_t zero = hidden_zero();");
    out.open("TILE_UNROLL for (int slice = 0; slice < ", packing.axes[0].layout.registers(),
             "; slice += ", kSlice, ")");
    print_dependence(out, scan, packing);
    out.slice = "slice";
    print_all(out, maps);
    out.slice.clear();
    out.close();
    print_all(out, {scan});
    print_all(out, reductions);
}

}  // namespace halation::tile
