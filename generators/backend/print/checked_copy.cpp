// Copies that could not be proved aligned: their test as they run, and the single elements that they fall
// back on.
#include "generators/backend/print/copy_printer.h"

namespace halation::tile {

void CopyPrinter::declare_whole_across() {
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
    out_.line(name_, "whole &= present == ", present_at("own"), " && (!present || (offset % ", plan_.piece,
              " == 0 && ", offset_across("own"), " == offset + (own - first)));");
}

void CopyPrinter::declare_lines_are_whole() {
    out_.line("bool lines_are_whole = true;");
    const Writer::Braces loop(out_);
    out_.unrolled("n", line_registers());
    if (plan_.lines_are_rows) return out_.line("lines_are_whole &= uint64_t(lines[n]) % 16 == 0;");
    out_.line("const ", element_, " *const start = from_lane(lines[n], int(lane / ", plan_.piece, " * ",
              plan_.piece, "));");
    out_.line("lines_are_whole &= lines[n] == start + lane % ", plan_.piece,
              " && uint64_t(start) % 16 == 0;");
}

void CopyPrinter::print_elements() {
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
        out_.line("const uint32_t across = ", steps < all_steps ? "done + " : "", "e * ", width, " + lane % ",
                  width,
                  ", row = ", plan_.lines_are_rows ? "along, column = across;" : "across, column = along;");
        const std::string inside = count % (steps * width) == 0 ? "true" : text("across < ", count);
        if (stores)
            out_.line("if (", inside, ") store_shared(",
                      scope_.shared_address(tile_, in_tile("row"), column_in_tile()), ", elements[n][e]);");
        else
            out_.line("elements[n][e] = ", inside, " && ", at_row_and_column().print(plan_.where),
                      " ? load_global<", element_, ">(line + ",
                      offset_across(plan_.lines_are_rows ? "column" : in_tile("row")), ") : ", element_,
                      "{};");
    }
}

}  // namespace halation::tile
