#include "generators/backend/passes/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

class Speculator {
public:
    Speculator(Program &program, const std::string &scan, const Speculation &how)
        : program_(program), scan_(program.tiles.at(scan)), how_(how) {}

    void run() {
        Ops &body = program_.body;
        const auto step =
            std::find_if(body.begin(), body.end(), [&](const Op &op) { return op.tile() == scan_.name; });
        if (step == body.end() || !scan_.directives.carried || scan_.shared)
            refuse(scan_.func, "only a carried scan can be speculated, and only in registers");
        const Ops earlier(body.begin(), step), later(step + 1, body.end());
        const Tile &before = program_.tiles.at(scan_.name + kBefore);
        attempt_.axes = step->axes();
        attempt_.otherwise = {*step};
        attempt_.body = {Map{{{attempt_.axes}, scan_.name}, own_element(before, attempt_.axes)}};
        attempt_.starts_calm = simplified(!is_exact_);

        Ops rewritten = take_feeders(earlier);
        rewritten.emplace_back(seeding(before));
        const Ops rest = take_dependants(later);
        if (!attempt_.condition.defined())
            refuse(scan_.func, "its witness ", how_.witness,
                   " must be a sum along the rows of a tile that depends on it");
        attempt_.condition = attempt_.condition && is_safe_;
        attempt_.calm =
            own_element(scan_, attempt_.axes) == own_element(before, attempt_.axes) && attempt_.condition;
        rewritten.emplace_back(attempt_);
        append(rewritten, rest);
        body = rewritten;
    }

private:
    Program &program_;
    const Tile &scan_;
    const Speculation &how_;
    const Expr is_exact_ = program_.directives.rows_are_independent;
    Attempt attempt_;
    Expr is_safe_ = const_true();

    bool is_of_step(const Op &op) const { return op.is<OnTile>() && program_.tiles.at(op.tile()).per_step; }

    // Moves what only the scan needs into the second try, and returns the rest.
    Ops take_feeders(const Ops &earlier) {
        Names feeders{scan_.name};
        Ops kept;
        for (auto op = earlier.rbegin(); op != earlier.rend(); ++op) {
            const auto is_needed_by = [&](const Op &reader) {
                return reader.tile() != op->tile() && feeders.count(reader.tile()) == 0 &&
                       reader.reads().count(op->tile()) != 0;
            };
            if (op->is<Publish>())
                refuse(scan_.func, "each warp speculates alone, so warps may not split its rows");
            // An asynchronous contraction is of four warps, which cannot each decide for themselves.
            const bool feeds = is_of_step(*op) && !is_asynchronous(*op) &&
                               !program_.tiles.at(op->tile()).shared &&
                               std::none_of(program_.body.begin(), program_.body.end(), is_needed_by);
            if (feeds) feeders.insert(op->tile());
            Ops &into = feeds ? attempt_.otherwise : kept;
            into.insert(into.begin(), *op);
        }
        return kept;
    }

    // The scan's start would fail the first try, so it first takes a step on a sample of each reduction.
    Branch seeding(const Tile &before) const {
        Ops ops = attempt_.otherwise;
        for (Op &op : ops)
            if (auto *reduce = op.as<Reduce>()) reduce->sampled = !how_.seeds_in_full;
        ops.emplace_back(Map{{{attempt_.axes}, before.name}, own_element(scan_, attempt_.axes)});
        return branch_on(both(step_variable() == 0, attempt_.starts_calm), ops);
    }

    bool is_of_scan_alone(const Op &op) const {
        return op.is<Map>() && op.reads() == Names{scan_.name, scan_.name + kBefore} &&
               op.writes().count(scan_.name + kBefore) == 0;
    }

    // Moves what depends on the scan into both tries, if it is work on whole tiles or can hide behind that.
    // Returns the rest.
    Ops take_dependants(const Ops &later) {
        Names dependants{scan_.name}, written_later;
        Ops kept;
        for (Op op : later) {
            const bool is_whole = (op.is<Map>() || op.is<Reduce>()) && op.axes().size() > 1;
            if ((!is_whole && !is_of_scan_alone(op)) || !is_of_step(op) || !meets(op.reads(), dependants)) {
                kept.push_back(op);
                written_later.insert(op.tile());
                continue;
            }
            const Tile &tile = program_.tiles.at(op.tile());
            if (meets(op.reads(), written_later) || op.reads().count(tile.name) != 0)
                refuse(tile.func, "it cannot be tried twice, as speculating on ", scan_.func, " would need");
            if (auto *sum = op.as<Reduce>(); sum != nullptr && tile.name == how_.witness)
                attempt_.condition = own_element(witness_of(*sum), sum->axes) <=
                                     simplified(select(is_exact_, how_.exact_limit, how_.limit));
            if (tile.shared || (tile.packed && how_.spare_registers)) {
                kept.emplace_back(through_registers(*op.as<Map>()));
            } else {
                add_to_tries(op);
                dependants.insert(tile.name);
            }
        }
        return kept;
    }

    // The tile to test: the sum itself, or the largest of its chains.
    const Tile &witness_of(Reduce &sum) {
        const Tile &whole = program_.tiles.at(sum.tile);
        const int terms = sum.axes.back().layout.registers();
        if (how_.witness_terms == 0 || terms <= how_.witness_terms) return whole;
        const Tile &largest = program_.add_tile(whole, "_largest", whole.axes());
        sum.largest_chain = largest.name;
        sum.chains = (terms + how_.witness_terms - 1) / how_.witness_terms;
        return largest;
    }

    void add_to_tries(const Op &op) {
        const auto *map = op.as<Map>();
        if (map == nullptr || !program_.tiles.at(map->tile).directives.fused_offset) {
            attempt_.otherwise.push_back(op);
            return attempt_.body.push_back(op);
        }
        const FusedMap fused = with_fused_offset(*map, program_);
        attempt_.body.emplace_back(fused.map);
        attempt_.otherwise.emplace_back(Map{*map, fused.by_row});
        is_safe_ =
            is_safe_ && with_values(fused.is_safe, {{map->axes[1].name, variable(attempt_.axes[0].name)}});
    }

    // A contraction may still be reading its operand, so the tries write a tile of their own. Returns the
    // move from there.
    Map through_registers(const Map &map) {
        const Tile &operand = program_.tiles.at(map.tile);
        if (map.axes.size() > 1 && (operand.type.bits() != 16 || map.axes.size() != 2))
            refuse(operand.func, "a shared tile that is speculated must have two dimensions, and 16 bits");
        Tile &tried = program_.add_tile(operand, "_tried", map.axes);
        tried.packed = map.axes.size() > 1;
        add_to_tries(Map{{{map.axes}, tried.name}, map.value});
        return {map, own_element(tried, map.axes)};
    }
};

}  // namespace

void speculate(Program &program) {
    for (const auto &[name, tile] : program.tiles)
        if (const std::optional<Speculation> &how = tile.directives.speculation)
            Speculator(program, name, *how).run();
}

}  // namespace halation::tile
