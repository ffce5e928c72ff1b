// Copies by the bulk copy engine (TMA).
#include "generators/backend/print/copy_printer.h"

namespace halation::tile {

// A pair of lanes has the two ends of each box.
void CopyPrinter::print_boxes() {
    const Scope corner = at_own_line("0").at_coordinate(other_axis(), "0");
    const std::string starts = scope_.bound(kBoxStarts);
    // If each box's own lane starts it, the assembler loops over those lanes for every panel, at 50 cycles
    // a turn. A turn of one loop over the boxes takes 180, and 17 for each panel.
    const bool is_wide = row_bytes() / 128 > 4;
    std::string is_box = "true", corner_of_box;
    for (size_t n = 0; n < plan_.at.size(); n++) {
        out_.line("const int32_t c", n, " = ", corner.print(plan_.at[n]),
                  n == 1 ? text(" - int32_t(lane % 2) * ", plan_.box_rows - 1) : "", ";");
        bool varies = n == 1 || uses(plan_.at[n], line_axis());
        for (const IndexLoad &index : plan_.index_loads) varies |= uses(plan_.at[n], {index.variable});
        if (varies) is_box += text(" & (c", n, " == from_partner(c", n, ", 1))");
        corner_of_box +=
            text(n > 0 ? ", " : "", varies && is_wide ? text("from_lane(c", n, ", 2 * box)") : text("c", n));
    }
    out_.line("const bool in_boxes = all_lanes(", is_box, ") && ", starts, " != 0;");
    out_.open("if (in_boxes)");
    expect_boxes();
    {
        const Writer::Braces of_boxes(out_);
        if (is_wide)
            out_.open("TILE_UNROLL_BY(1) for (uint32_t left = ", starts, "; left != 0; left &= left - 1)");
        out_.line("const int box = ", is_wide ? "__builtin_ffs(int(left)) - 1" : "lane / 2", ", at[] = {",
                  corner_of_box, "};");
        out_.open("if (", is_wide ? "is_elected()" : text("lane % 2 == 0 && (", starts, " >> box & 1) != 0"),
                  ")");
        start_box();
    }
    out_.open_else();
}

void CopyPrinter::print_one_box() {
    const auto index = [&](size_t n, int row) {
        return scope_.at_coordinate(line_axis(), text(row))
            .at_coordinate(other_axis(), "0")
            .print(plan_.at[n]);
    };
    const std::string name = plain_name(plan_.buffer.name());
    const std::string sides = scope_.bound(name + "_box");
    std::string is_box = text("(", sides, "[0] != 0)"), corner = index(0, 0);
    for (size_t n = 1; n < plan_.at.size(); n++) {
        is_box +=
            text(" & (", index(n, plan_.rows - 1), " - ", index(n, 0), " + 1 == ", sides, "[", n - 1, "])");
        // Any index may be used in a dimension that is broadcast.
        corner += text(", minimum<int32_t>(", index(n, 0), ", ", scope_.bound(name), ".extent[", n, "] - 1)");
    }
    out_.open("if (", is_box, ")");
    expect_boxes();
    {
        const Writer::Braces of_one_lane(out_);
        out_.line("const int box = 0, at[5] = {", corner, "};");
        out_.open("if (is_elected())");
        start_box();
    }
    out_.open_else();
}

void CopyPrinter::expect_boxes() {
    wait_until_empty();
    out_.line("if (lane == 0) barrier_arrive_expecting(", scope_.ring_barrier(tile_, false), ", ",
              plan_.rows * row_bytes(), ");");
    out_.line("sync_warp();");
}

// The one that `box` numbers, from the corner `at`.
void CopyPrinter::start_box() {
    for_each_policy([&](const char *policy) {
        const Writer::Braces loop(out_);
        out_.unrolled("panel", row_bytes() / 128);
        out_.line("copy_box(", scope_.stage_of(tile_), " + ((", plan_.first_column * tile_.type.bytes() / 128,
                  " + panel) * ", plan_.rows, " + box * ", plan_.box_rows, ") * 128, &",
                  scope_.bound(plain_name(plan_.buffer.name()) + "_map"), ", ",
                  scope_.ring_barrier(tile_, false), ", at[0] + panel * ", 128 / tile_.type.bytes(),
                  ", at[1], at[2], at[3], at[4]", policy, ");");
    });
}

}  // namespace halation::tile
