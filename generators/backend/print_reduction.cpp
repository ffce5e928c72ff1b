// Reductions: within a thread, then across lanes, then across warps through shared memory.
#include "generators/backend/printer.h"

namespace halation::tile {
namespace {

std::string joined(const Op &op, const std::string &a, const std::string &b) {
    return op.is_max ? text("maximum(", a, ", ", b, ")") : text(a, " + ", b);
}

void print_in_thread(Printer &out, const Op &op) {
    const Axis &reduced = op.axes.back();
    // Two chains hide the latency of each other's operations.
    const int usual_chains = reduced.layout.registers() >= 8 && !op.sampled ? 2 : 1;
    const int chains = op.largest_chain.empty() ? usual_chains : op.count;
    out.open();
    out.line("float parts[", chains, "];");
    out.unrolled("term", reduced.layout.registers());
    if (op.sampled) out.line("if (term > 0 && term < ", reduced.layout.registers() - 1, ") continue;");
    out.at_register(reduced, "term");
    out.line("const float value = ", out.print(op.value), ";");
    const std::string part = text("parts[term % ", chains, "]"), result = out.element(op.tile, op.axes);
    out.line(part, " = term < ", chains, " ? value : ", joined(op, part, "value"), ";");
    out.close();
    if (!op.largest_chain.empty()) {
        std::string largest = "parts[0]";
        for (int n = 1; n < chains; n++) largest = text("maximum(", largest, ", parts[", n, "])");
        out.line(out.element(op.largest_chain, op.axes), " = ", largest, ";");
    }
    for (int n = 1; n < chains; n++)
        out.line("parts[0] = ", joined(op, "parts[0]", text("parts[", n, "]")), ";");
    out.line(result, " = ", op.overwrite ? "parts[0]" : joined(op, result, "parts[0]"), ";");
}

// The scratch tile keeps the warps' parts of one element side by side.
std::string address_of_part(Printer &out, const Op &op, const std::string &scratch, const std::string &part) {
    std::string index = "0";
    for (size_t n = op.axes.size() - 1; n > 0; n--)
        index = text("(", index, " * ", op.axes[n - 1].extent, " + ",
                     out.print(axis_variable(op.axes[n - 1].name)), ")");
    return out.shared_element(out.program.tiles.at(scratch),
                              {text(index, " * ", op.axes.back().layout.warp.count, " + ", part)});
}

}  // namespace

std::string print_least(const Program &program, const std::string &tile, const std::string &name,
                        const Binding &binding) {
    const auto map = std::find_if(program.consumer.begin(), program.consumer.end(),
                                  [&](const Op &op) { return op.tile == tile; });
    if (map == program.consumer.end() || map->kind != Kind::map || map->axes.size() != 1 ||
        !map->reads().empty())
        refuse(tile,
               "its least element is needed, so it must be a row of values that is computed at the root");
    Printer out(program, binding);
    out.open("namespace halation::tile");
    out.open("struct ", name);
    out.open(
        "template <class Call, class Item> static TILE_DEVICE auto of(const Call &call, const Item &item)");
    out.begin(*map);
    const int extent = map->axes[0].extent;
    out.line(type_name(map->value.type()), " least = 0;");
    out.open("TILE_UNROLL for (int first = 0; first < ", extent, "; first += kWarpSize)");
    out.at_coordinate(map->axes[0], text("(first + lane_index()) % ", extent));
    out.line("const auto value = ", out.print(map->value), ";");
    out.line("least = first == 0 ? value : minimum(least, value);");
    out.close();
    out.line(
        "TILE_UNROLL for (int n = 1; n < kWarpSize; n *= 2) least = minimum(least, from_partner(least, n));");
    out.line("return from_lane(least, 0);");
    out.close();
    out.close(";");
    out.close();
    return out.source();
}

void print_reduction(Printer &out, const Op &op) {
    const Printer::Block block(out);
    const AxisLayout &across = op.axes.back().layout;
    out.each_register(op.axes, 0, op.axes.size() - 1);
    if (op.kind == Kind::reduce) return print_in_thread(out, op);
    if (op.kind == Kind::publish) {
        std::vector<Axis> writers = op.axes;
        writers.back().layout.lane = {};
        const std::string part = Digit{across.warp.divisor, across.warp.count, 1}.of("warp");
        return out.line("if (", is_first_holder(out, writers), ") store_shared(",
                        address_of_part(out, op, op.tile, part), ", ", out.element(op.source, op.axes), ");");
    }
    const std::string result = out.element(op.tile, op.axes);
    if (op.kind == Kind::combine_lanes) {
        for (int distance = 1; distance < across.lane.count; distance *= 2)
            out.line(
                result, " = ",
                joined(op, result, text("from_partner(", result, ", ", distance * across.lane.divisor, ")")),
                ";");
        return;
    }
    out.unrolled("part", across.warp.count);
    out.line("const float value = load_shared<float>(", address_of_part(out, op, op.source, "part"), ");");
    out.line(result, " = part == 0 ? value : ", joined(op, result, "value"), ";");
}

}  // namespace halation::tile
