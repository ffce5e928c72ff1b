// Writes the tile IR as text.
#include <array>
#include <regex>

#include "generators/backend/ir.h"

namespace halation::tile {
namespace {

constexpr std::array kKindNames{
    "copy",          "store",   "map",     "reduce",        "contract",        "combine_lanes", "publish",
    "combine_warps", "look_up", "warm",    "load_ahead",    "store_loaded",    "commit_copies", "wait_copies",
    "barrier",       "await",   "release", "wait_matrices", "report_progress", "begin_turn",    "end_turn",
    "branch",        "attempt", "loop"};
static_assert(kKindNames.size() == static_cast<size_t>(Kind::loop) + 1);

std::string show(const Expr &e) { return std::regex_replace(text(e), std::regex(R"((\(\w+\))?tile )"), ""); }

void describe_tile(std::ostream &out, const Tile &tile) {
    out << "  " << tile.name << ": " << tile.type << "[";
    for (size_t n = 0; n < tile.extents.size(); n++) out << (n > 0 ? " x " : "") << tile.extents[n];
    if (tile.shared) {
        out << "] in shared memory at " << tile.offset << ", ring of " << tile.depth
            << (tile.from_producer ? ", from the producer\n" : "\n");
        return;
    }
    out << "] in registers";
    for (const AxisLayout &axis : tile.layout) out << "; " << axis.describe();
    out << "\n";
}

void describe_ops(std::ostream &out, const std::vector<Op> &ops, const std::string &indent) {
    for (const Op &op : ops) {
        out << indent << kKindNames.at(static_cast<size_t>(op.kind));
        if (!op.tile.empty()) out << " " << op.tile;
        for (const Axis &axis : op.axes) out << " " << axis.name << "<" << axis.extent;
        if (op.kind == Kind::wait_copies || op.kind == Kind::wait_matrices)
            out << " until " << op.count << " left";
        if (op.kind == Kind::loop) out << " from step " << op.count << " to " << show(op.value);
        if (op.step.defined() && !op.tile.empty() && !Halide::Internal::equal(op.step, step_variable()))
            out << " for step " << show(op.step);
        for (const Expr &index : op.at) out << " [" << show(index) << "]";
        const char *joins = op.is_max ? " max= " : " += ";
        if (op.kind == Kind::contract)
            out << (op.overwrite ? " = " : joins) << op.instruction->name << "(" << show(op.a.value) << ", "
                << show(op.b.value) << ")";
        else if (op.value.defined() && op.kind != Kind::look_up && op.kind != Kind::warm &&
                 op.kind != Kind::loop)
            out << (op.kind == Kind::reduce ? joins : " = ") << show(op.value);
        if (!op.source.empty()) out << " from " << op.source;
        if (op.where.defined()) out << " if " << show(op.where);
        out << "\n";
        describe_ops(out, op.body, indent + "  ");
        if (!op.otherwise.empty()) out << indent << "else\n";
        describe_ops(out, op.otherwise, indent + "  ");
    }
}

}  // namespace

std::string describe(const Program &program) {
    std::ostringstream out;
    out << program.architecture->name << ", " << program.directives.warps << " computing warps, "
        << program.shared_bytes << " bytes of shared memory\n";
    if (program.steps.defined()) out << "steps: " << show(program.steps) << "\n";
    out << "tiles:\n";
    for (const auto &[name, tile] : program.tiles) describe_tile(out, tile);
    for (const auto &[title, ops] : {std::pair{"before the loop", &program.before},
                                     {"in the loop", &program.body},
                                     {"after the loop", &program.after},
                                     {"warm-up", &program.warm_up},
                                     {"producer", &program.producer},
                                     {"computing warps", &program.consumer}}) {
        if (!ops->empty()) out << title << ":\n";
        describe_ops(out, *ops, "  ");
    }
    return out.str();
}

}  // namespace halation::tile
