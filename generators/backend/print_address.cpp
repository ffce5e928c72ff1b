// Addresses in global and in shared memory.
#include "generators/backend/printer.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

bool is_dense(const Halide::Parameter &buffer, size_t dimension) {
    const Expr stride = buffer.stride_constraint(static_cast<int>(dimension));
    return stride.defined() && is_const_one(stride);
}

}  // namespace

std::string Printer::offset_in(const Halide::Parameter &buffer, const std::vector<Expr> &at,
                               const std::function<bool(const Expr &)> &wanted) {
    std::string sum;
    for (size_t n = 0; n < at.size(); n++) {
        if (is_const_zero(at[n]) || !wanted(at[n])) continue;
        sum += text(sum.empty() ? "" : " + ", "int64_t(", print(at[n]), ")");
        if (!is_dense(buffer, n)) sum += text(" * ", binding(plain_name(buffer.name())), ".stride[", n, "]");
    }
    return sum.empty() ? "0" : "(" + sum + ")";
}

std::string Printer::data_of(const Halide::Parameter &buffer, Type type, bool writable) const {
    return text("static_cast<", writable ? "" : "const ", type_name(type), " *>(",
                binding(plain_name(buffer.name())), ".data)");
}

std::string Printer::address_in(const Halide::Parameter &buffer, const std::vector<Expr> &at, Type type,
                                bool writable) {
    if (!buffer.defined()) refuse(func_, "it reads a Buffer; pass it as an ImageParam");
    return data_of(buffer, type, writable) + " + " + offset_in(buffer, at, [](const Expr &) { return true; });
}

std::string Printer::fills(const Tile &tile) const {
    if (!tile.from_producer) return text("uint32_t(", step_, ")");
    return tile.per_step ? text("(rings.steps + ", step_, ")") : "rings.items";
}

std::string Printer::stage_of(const Tile &tile) const {
    if (tile.depth == 1) return text("shared + ", tile.offset);
    return text("shared + ", tile.offset, " + ", fills(tile), " % ", tile.depth, " * ", tile.stage_bytes());
}

std::string Printer::ring_barrier(const Tile &tile, bool empty) const {
    return text("shared + ", tile.barriers + (empty ? 8 * tile.depth : 0), " + ", fills(tile), " % ",
                tile.depth, " * 8");
}

std::string Printer::shared_address(const Tile &tile, const std::string &row,
                                    const std::string &column) const {
    const std::string byte = text("(", column, ") * ", tile.type.bytes());
    if (tile.panel_width() > 0)
        return text(stage_of(tile), " + swizzled<", tile.rows(), ", ", tile.panel_width(), ">(", row, ", ",
                    byte, ")");
    return text(stage_of(tile), " + ", tile.rows() > 1 ? text("(", row, ") * ", tile.row_bytes(), " + ") : "",
                byte);
}

std::string Printer::shared_element(const Tile &tile, const std::vector<std::string> &coordinates) const {
    if (coordinates.empty()) return stage_of(tile);
    return shared_address(tile, coordinates.size() > 1 ? coordinates[1 - tile.inner] : "",
                          coordinates[tile.inner]);
}

bool moves_in_pieces(const Halide::Parameter &buffer, const std::vector<Expr> &at, const Expr &where,
                     const std::string &axis) {
    const int piece = 16 / buffer.type().bytes();
    if (at.empty() || buffer.host_alignment() < 16 || !is_dense(buffer, 0)) return false;
    const Expr start = simplify(at[0] - axis_variable(axis));
    if (expr_uses_var(start, axis) || !is_const_zero(simplify(start % piece))) return false;
    if (std::any_of(at.begin() + 1, at.end(), [&](const Expr &index) { return expr_uses_var(index, axis); }))
        return false;
    const auto within = [&](int n) {
        return simplify(substitute(axis, axis_variable(axis) * piece + n, where));
    };
    for (int n = 1; n < piece; n++)
        if (!equal(within(n), within(0)) && !can_prove(within(n) == within(0))) return false;
    return true;
}

std::optional<GuardedLoad> as_guarded_load(const Expr &e) {
    const std::optional<Choice> choice = as_choice(e);
    const bool guarded = choice && is_const_zero(choice->if_false);
    const auto *load = (guarded ? choice->if_true : e).as<Call>();
    if (load == nullptr || load->call_type != Call::Image || !load->param.defined()) return std::nullopt;
    return GuardedLoad{load, guarded ? choice->condition : const_true()};
}

std::string is_first_holder(const Printer &out, const std::vector<Axis> &axes) {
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
        if (distinct < (of_lane ? out.program.architecture->warp_size : out.program.directives.warps))
            condition += text(condition.empty() ? "" : " && ", index, " == ", rebuilt);
    }
    return condition.empty() ? "true" : condition;
}

}  // namespace halation::tile
