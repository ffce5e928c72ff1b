// Addresses in global and in shared memory.
#include "generators/backend/print/scope.h"

namespace halation::tile {

std::string Scope::data_of(const Halide::Parameter &buffer, bool writable) const {
    return text("static_cast<", writable ? "" : "const ", type_name(buffer.type()), " *>(",
                bound(plain_name(buffer.name())), ".data)");
}

std::string Scope::offset_in(const Halide::Parameter &buffer, const std::vector<Expr> &at,
                             const std::function<bool(const Expr &)> &wanted) const {
    std::string sum;
    for (size_t n = 0; n < at.size(); n++) {
        if (Halide::Internal::is_const_zero(at[n]) || !wanted(at[n])) continue;
        sum += text(sum.empty() ? "" : " + ", "int64_t(", print(at[n]), ")");
        if (!is_dense(buffer, n)) sum += text(" * ", bound(plain_name(buffer.name())), ".stride[", n, "]");
    }
    return sum.empty() ? "0" : "(" + sum + ")";
}

// The innermost index comes last, so that a row's elements share the rest of the sum.
std::string Scope::address_of(const Call *load) const {
    std::vector<Expr> row = load->args, column(row.size(), 0);
    if (!row.empty()) std::swap(row.front(), column.front());
    const auto all = [](const Expr &) { return true; };
    return text(data_of(load->param), " + ", offset_in(load->param, row, all), " + ",
                offset_in(load->param, column, all));
}

std::string Scope::fills(const Tile &tile) const {
    const std::string step = print(step_variable());
    if (!tile.from_producer) return text("uint32_t(", step, ")");
    return tile.per_step ? text("(rings.steps + ", step, ")") : "rings.items";
}

std::string Scope::stage_of(const Tile &tile) const {
    if (tile.depth == 1) return text("shared + ", tile.offset);
    return text("shared + ", tile.offset, " + ", fills(tile), " % ", tile.depth, " * ", tile.stage_bytes());
}

std::string Scope::ring_barrier(const Tile &tile, bool empty) const {
    return text("shared + ", tile.barriers + (empty ? 8 * tile.depth : 0), " + ", fills(tile), " % ",
                tile.depth, " * 8");
}

std::string Scope::shared_address(const Tile &tile, const std::string &row, const std::string &column) const {
    const std::string byte = text("(", column, ") * ", tile.type.bytes());
    if (tile.panel_width() > 0)
        return text(stage_of(tile), " + swizzled<", tile.rows(), ", ", tile.panel_width(), ">(", row, ", ",
                    byte, ")");
    return text(stage_of(tile), " + ", tile.rows() > 1 ? text("(", row, ") * ", tile.row_bytes(), " + ") : "",
                byte);
}

std::string Scope::shared_element(const Tile &tile, const std::vector<std::string> &coordinates) const {
    if (coordinates.empty()) return stage_of(tile);
    // All the dimensions but the inner one number its rows.
    std::string row;
    for (int n = static_cast<int>(coordinates.size()) - 1; n >= 0; n--)
        if (n != tile.inner)
            row =
                row.empty() ? coordinates[n] : text("(", row, ") * ", tile.extents[n], " + ", coordinates[n]);
    return shared_address(tile, row, coordinates[tile.inner]);
}

std::string Scope::shared_element(const Tile &tile, const Axes &axes) const {
    std::vector<std::string> coordinates;
    for (const Axis &axis : axes) coordinates.push_back(coordinate(axis));
    return shared_element(tile, coordinates);
}

}  // namespace halation::tile
