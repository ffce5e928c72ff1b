// Writes the tile IR as text.
#include "generators/backend/ir/program.h"

namespace halation::tile {
namespace {

std::string show(const Expr &e) { return in_users_words(e, {}); }

std::string show(const std::vector<Expr> &indices) {
    std::string list;
    for (const Expr &index : indices) list += text(" [", show(index), "]");
    return list;
}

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

std::string details(const Map &map) { return " = " + show(map.value); }

std::string details(const Store &store) {
    return text(" to ", store.func, show(store.at), " = ", show(store.value), " if ", show(store.where));
}

std::string details(const Reduce &reduce) {
    const char *sign = reduce.combiner == Combiner::sum       ? "+"
                       : reduce.combiner == Combiner::maximum ? "max"
                                                              : "min";
    return text(" ", sign, "= ", show(reduce.term));
}

std::string details(const Contract &contract) {
    return text(contract.overwrite ? " = " : " += ", contract.instruction->name, "(", show(contract.a.value),
                ", ", show(contract.b.value), ")");
}

std::string details(const Copy &copy) {
    const CopyPlan &plan = copy.plan;
    std::string words = text(" = ", plain_name(plan.buffer.name()), show(plan.at), " if ", show(plan.where));
    for (const IndexLoad &index : plan.index_loads)
        words += text(", ", index.variable, " = ", show(index.load));
    return text(words, "; ", plan.lines, " lines in pieces of ", plan.piece, plan.checked ? ", checked" : "",
                plan.box_rows > 0    ? text(", boxes of ", plan.box_rows)
                : plan.tries_one_box ? ", one box"
                                     : "");
}

std::string details(const LoadAhead &load) { return details(Copy{load}); }
std::string details(const Publish &publish) { return " from " + publish.source; }
std::string details(const CombineWarps &combine) { return " from " + combine.source; }
std::string details(const WaitCopies &wait) { return text(" until ", wait.pending, " left"); }
std::string details(const WaitMatrices &wait) { return text(" until ", wait.pending, " left"); }
std::string details(const Await &await) { return " " + await.tile; }
std::string details(const Release &release) {
    return " " + release.tile + (release.in_last_step ? " in the last step" : "");
}
std::string details(const Branch &branch) { return " if " + show(branch.condition); }
std::string details(const Attempt &attempt) { return " if " + show(attempt.condition); }
std::string details(const Loop &loop) { return text(" from step ", loop.first, " to ", show(loop.end)); }
template <class Kind>
std::string details(const Kind & /*kind*/) {
    return "";
}

void describe_ops(std::ostream &out, const Ops &ops, const std::string &indent) {
    for (const Op &op : ops) {
        out << indent << op.name() << (op.is<OnTile>() ? " " + op.tile() : "");
        for (const Axis &axis : op.axes()) out << " " << axis.name << "<" << axis.extent;
        if (op.step.defined() && (op.is<OnTile>() || op.is<Handover>()) &&
            !Halide::Internal::equal(op.step, step_variable()))
            out << " for step " << show(op.step);
        out << std::visit([](const auto &kind) { return details(kind); }, op.what);
        if (op.role != Role::all)
            out << (op.role == Role::first ? ", on the first warps" : ", on the others");
        out << "\n";
        if (const auto *nest = op.as<Nest>()) {
            describe_ops(out, nest->body, indent + "  ");
            if (!nest->otherwise.empty()) out << indent << "else\n";
            describe_ops(out, nest->otherwise, indent + "  ");
        }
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
                                     {"producer", &program.producer},
                                     {"computing warps", &program.consumer}}) {
        if (!ops->empty()) out << title << ":\n";
        describe_ops(out, *ops, "  ");
    }
    return out.str();
}

}  // namespace halation::tile
