// Reductions: within a thread, then across lanes, then across warps through shared memory.
#include "generators/backend/print/printer.h"

namespace halation::tile {
namespace {

std::string joined(Combiner combiner, const std::string &a, const std::string &b) {
    if (combiner == Combiner::sum) return text(a, " + ", b);
    return text(combiner == Combiner::maximum ? "maximum(" : "minimum(", a, ", ", b, ")");
}

Scope each_result(Writer &out, const Scope &scope, const Reduction &op) {
    return each_register(out, scope, op.axes, 0, op.axes.size() - 1);
}

// The shared tile keeps the warps' parts of one element side by side.
std::string address_of_part(const Scope &scope, const Axes &axes, const std::string &parts,
                            const std::string &part) {
    std::string index = "0";
    for (size_t n = axes.size() - 1; n-- > 0;)
        index = text("(", index, " * ", axes[n].extent, " + ", scope.coordinate(axes[n]), ")");
    return scope.shared_element(scope.tile(parts),
                                std::vector{text(index, " * ", axes.back().layout.warp.count, " + ", part)});
}

}  // namespace

void print(Writer &out, const Scope &scope, const Reduce &reduce) {
    const Scope here = each_result(out, scope, reduce);
    const Axis &reduced = reduce.axes.back();
    const int terms = reduced.layout.registers();
    // Two chains hide the latency of each other's operations.
    const int usual_chains = terms >= 8 && !reduce.sampled ? 2 : 1;
    const int chains = reduce.largest_chain.empty() ? usual_chains : reduce.chains;
    const std::string type = type_name(reduce.term.type()), part = text("parts[term % ", chains, "]"),
                      result = here.element(reduce.tile, reduce.axes);
    out.open();
    out.line(type, " parts[", chains, "];");
    out.unrolled("term", terms);
    if (reduce.sampled) out.line("if (term > 0 && term < ", terms - 1, ") continue;");
    out.line("const ", type, " value = ", here.at_register(reduced, "term").print(reduce.term), ";");
    out.line(part, " = term < ", chains, " ? value : ", joined(reduce.combiner, part, "value"), ";");
    out.close();
    if (!reduce.largest_chain.empty()) {
        std::string largest = "parts[0]";
        for (int n = 1; n < chains; n++) largest = joined(Combiner::maximum, largest, text("parts[", n, "]"));
        out.line(here.element(reduce.largest_chain, reduce.axes), " = ", largest, ";");
    }
    for (int n = 1; n < chains; n++)
        out.line("parts[0] = ", joined(reduce.combiner, "parts[0]", text("parts[", n, "]")), ";");
    out.line(result, " = ", reduce.overwrite ? "parts[0]" : joined(reduce.combiner, result, "parts[0]"), ";");
}

void print(Writer &out, const Scope &scope, const CombineLanes &combine) {
    const std::string result = each_result(out, scope, combine).element(combine.tile, combine.axes);
    const Digit &lanes = combine.axes.back().layout.lane;
    for (int distance = 1; distance < lanes.count; distance *= 2)
        out.line(result, " = ",
                 joined(combine.combiner, result,
                        text("from_partner(", result, ", ", distance * lanes.divisor, ")")),
                 ";");
}

void print(Writer &out, const Scope &scope, const Publish &publish) {
    const Scope here = each_result(out, scope, publish);
    Axes writers = publish.axes;
    writers.back().layout.lane = {};
    const Digit &warps = writers.back().layout.warp;
    out.line(
        "if (", is_first_holder(scope.program(), writers), ") store_shared(",
        address_of_part(here, publish.axes, publish.tile, Digit{warps.divisor, warps.count, 1}.of("warp")),
        ", ", here.element(publish.source, publish.axes), ");");
}

void print(Writer &out, const Scope &scope, const CombineWarps &combine) {
    const Scope here = each_result(out, scope, combine);
    const std::string type = type_name(scope.tile(combine.tile).type),
                      result = here.element(combine.tile, combine.axes);
    out.unrolled("part", combine.axes.back().layout.warp.count);
    out.line("const ", type, " value = load_shared<", type, ">(",
             address_of_part(here, combine.axes, combine.source, "part"), ");");
    out.line(result, " = part == 0 ? value : ", joined(combine.combiner, result, "value"), ";");
}

std::string print_extreme(const Program &program, Extreme which, const std::string &tile,
                          const std::string &name, const Binding &binding) {
    const auto op = std::find_if(program.consumer.begin(), program.consumer.end(),
                                 [&](const Op &candidate) { return candidate.tile() == tile; });
    if (op == program.consumer.end() || !op->is<Map>() || op->axes().size() != 1 || !op->reads().empty())
        refuse(tile, "its extremes are needed, so it must be a row of values that is computed at the root");
    const Map &map = *op->as<Map>();
    const int extent = map.axes[0].extent;
    const Scope here =
        Scope(program, binding).at_coordinate(map.axes[0], text("(first + lane_index()) % ", extent));
    const char *better = which == Extreme::least ? "minimum" : "maximum";
    Writer out;
    out.open("namespace halation::tile");
    out.open("struct ", name);
    out.open(
        "template <class Call, class Item> static TILE_DEVICE auto of(const Call &call, const Item &item)");
    out.line(type_name(map.value.type()), " best = 0;");
    out.open("TILE_UNROLL for (int first = 0; first < ", extent, "; first += kWarpSize)");
    out.line("const auto value = ", here.print(map.value), ";");
    out.line("best = first == 0 ? value : ", better, "(best, value);");
    out.close();
    out.line("TILE_UNROLL for (int n = 1; n < kWarpSize; n *= 2) best = ", better,
             "(best, from_partner(best, n));");
    out.line("return broadcast(best);");
    out.close();
    out.close(";");
    out.close();
    return out.source();
}

}  // namespace halation::tile
