#include "generators/backend/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

using Ops = std::vector<Op>;

class Speculator {
public:
    Speculator(Program &program, const std::string &scan, const Speculation &how)
        : program_(program), scan_(program.tiles.at(scan)), how_(how) {}

    void run() {
        Ops &body = program_.body;
        const auto step =
            std::find_if(body.begin(), body.end(), [&](const Op &op) { return op.tile == scan_.name; });
        if (step == body.end() || !scan_.directives.carried)
            refuse(scan_.name, "only a carried scan can be speculated");
        const Ops earlier(body.begin(), step), later(step + 1, body.end());
        attempt_.axes = step->axes;
        attempt_.otherwise = {*step};
        attempt_.body = {*step};
        attempt_.body[0].value = own_element(program_.tiles.at(scan_.name + "_before"), step->axes);

        Ops rewritten = take_feeders(earlier);
        plan_seeding();
        const Ops rest = take_dependants(later);
        if (!attempt_.where.defined())
            refuse(scan_.name, "its witness ", how_.witness,
                   " must be a sum along the rows of a tile that depends on it");
        attempt_.where = attempt_.where && is_safe_;
        rewritten.push_back(seeding_);
        rewritten.push_back(attempt_);
        rewritten.insert(rewritten.end(), rest.begin(), rest.end());
        body = rewritten;
    }

private:
    Program &program_;
    const Tile &scan_;
    const Speculation &how_;
    Op seeding_{Kind::branch}, attempt_{Kind::attempt};
    Expr is_safe_ = const_true();

    // Moves what only the scan needs into the second try, and returns the rest.
    Ops take_feeders(const Ops &earlier) {
        std::set<std::string> feeders{scan_.name};
        Ops kept;
        for (auto op = earlier.rbegin(); op != earlier.rend(); ++op) {
            const auto is_needed_by = [&](const Op &reader) {
                return reader.tile != op->tile && feeders.count(reader.tile) == 0 &&
                       reader.reads().count(op->tile) != 0;
            };
            const bool feeds = program_.tiles.at(op->tile).per_step &&
                               std::none_of(program_.body.begin(), program_.body.end(), is_needed_by);
            if (op->kind == Kind::publish)
                refuse(scan_.name, "each warp speculates alone, so warps may not split its rows");
            if (feeds) feeders.insert(op->tile);
            Ops &into = feeds ? attempt_.otherwise : kept;
            into.insert(into.begin(), *op);
        }
        return kept;
    }

    // The scan's start would fail the first try, so it first takes a step on a sample of each reduction.
    void plan_seeding() {
        seeding_.where = step_variable() == 0;
        seeding_.body = attempt_.otherwise;
        for (Op &op : seeding_.body) op.sampled = op.kind == Kind::reduce && !how_.seeds_in_full;
        Op keep = attempt_.body.front();
        keep.tile = scan_.name + "_before";
        keep.value = own_element(scan_, keep.axes);
        seeding_.body.push_back(keep);
    }

    // Moves the work on whole tiles that depends on the scan into both tries, and returns the rest.
    Ops take_dependants(const Ops &later) {
        std::set<std::string> dependants{scan_.name}, written_later;
        Ops kept;
        for (Op op : later) {
            const Tile &tile = program_.tiles.at(op.tile);
            const bool is_whole = (op.kind == Kind::map || op.kind == Kind::reduce) && op.axes.size() > 1;
            if (!is_whole || !tile.per_step || !meets(op.reads(), dependants)) {
                kept.push_back(op);
                written_later.insert(op.tile);
                continue;
            }
            if (meets(op.reads(), written_later) || (op.kind == Kind::reduce && !op.overwrite))
                refuse(op.tile, "it cannot be tried twice, as speculating on ", scan_.name, " would need");
            if (op.kind == Kind::reduce && op.tile == how_.witness)
                attempt_.where = own_element(witness_of(op), op.axes) <= how_.limit;
            if (tile.shared || (tile.packed && how_.spare_registers)) {
                kept.push_back(through_registers(op));
            } else {
                add_to_tries(op);
                dependants.insert(op.tile);
            }
        }
        return kept;
    }

    // The tile to test: the sum itself, or the largest of its chains.
    const Tile &witness_of(Op &sum) {
        const Tile &whole = program_.tiles.at(sum.tile);
        const int terms = sum.axes.back().layout.registers();
        if (how_.witness_terms == 0 || terms <= how_.witness_terms) return whole;
        Tile largest = whole;
        largest.name = sum.largest_chain = whole.name + "_largest";
        sum.count = (terms + how_.witness_terms - 1) / how_.witness_terms;
        return program_.tiles[largest.name] = largest;
    }

    void add_to_tries(const Op &op) {
        attempt_.otherwise.push_back(op);
        if (!program_.tiles.at(op.tile).directives.fused_offset) return attempt_.body.push_back(op);
        const FusedMap fused = with_fused_offset(op);
        attempt_.body.push_back(fused.map);
        is_safe_ =
            is_safe_ && substitute(op.axes[1].name, axis_variable(attempt_.axes[0].name), fused.is_safe);
    }

    // A contraction may still be reading its operand, so the tries write a tile of their own. Returns the
    // move from there.
    Op through_registers(Op map) {
        const Tile &operand = program_.tiles.at(map.tile);
        if (operand.type.bits() != 16)
            refuse(operand.name, "a shared tile that is speculated must have 16 bits");
        const Tile &tried = add_register_twin(program_, map, "_tried", true);
        Op rounding = map;
        rounding.tile = tried.name;
        add_to_tries(rounding);
        map.value = own_element(tried, map.axes);
        return map;
    }
};

}  // namespace

void speculate(Program &program) {
    for (const auto &[name, tile] : program.tiles)
        if (const std::optional<Speculation> &how = tile.directives.speculation)
            Speculator(program, name, *how).run();
}

}  // namespace halation::tile
