// Loops over a thread's registers, and runs of them that move in one access.
#include "generators/backend/print/printer.h"

namespace halation::tile {

void along_row(Writer &out, const std::string &variable, const Axis &axis, int step) {
    const int registers = axis.layout.registers();
    if (!axis.in_slices) return out.unrolled(variable, registers, step);
    out.open("TILE_UNROLL for (int ", variable, " = slice; ", variable, " < minimum(slice + ", kSlice, ", ",
             registers, "); ", variable, " += ", step, ")");
}

Scope each_register(Writer &out, Scope scope, const Axes &axes, size_t first, size_t end) {
    for (size_t n = end; n-- > first;) {
        along_row(out, text("r", n), axes[n], 1);
        scope = scope.at_register(axes[n], text("r", n));
    }
    return scope;
}

std::string is_first_holder(const Program &program, const Axes &axes) {
    std::string condition;
    for (const bool of_lane : {true, false}) {
        const std::string index = of_lane ? "lane" : "warp";
        std::string rebuilt = "0";
        int distinct = 1;
        for (const Axis &axis : axes) {
            const Digit &digit = of_lane ? axis.layout.lane : axis.layout.warp;
            if (digit.count > 1)
                rebuilt += " + " + Digit{digit.divisor, digit.count, digit.divisor}.of(index);
            distinct *= digit.count;
        }
        if (distinct < (of_lane ? program.architecture->warp_size : program.directives.warps))
            condition += text(condition.empty() ? "" : " && ", index, " == ", rebuilt);
    }
    return condition.empty() ? "true" : condition;
}

int register_at(const AxisLayout &layout, int n) {
    int reg = 0;
    while (layout.offset(reg) != n) reg++;
    return reg;
}

int access_width(const Axes &axes, const Halide::Parameter &buffer, const std::vector<Expr> &at,
                 const Expr &where) {
    if (axes.empty() || axes[0].in_slices || !moves_in_pieces(buffer, at, where, axes[0])) return 1;
    for (const Call *read : tile_reads(where))
        if (uses(read, axes[0])) return 1;
    return std::min(axes[0].layout.run(), 16 / buffer.type().bytes());
}

std::string vector_of(const Scope &scope, const Expr &value, const Axis &axis, int first, int count) {
    const auto reg = [&](int n) { return text("start + ", register_at(axis.layout, first + n)); };
    const bool in_pairs = value.type().bits() == 16;
    std::string list;
    for (int n = 0; n < count; n += in_pairs ? 2 : 1)
        list += (n > 0 ? ", " : "") + (in_pairs ? print_pair(scope, value, axis, reg(n), reg(n + 1))
                                                : scope.at_register(axis, reg(n)).print(value));
    return text("Vector<", in_pairs ? "uint32_t" : type_name(value.type()), ", ",
                in_pairs ? count / 2 : count, ">{{", list, "}}");
}

}  // namespace halation::tile
