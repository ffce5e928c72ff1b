// When only the first warps compute part of the loop, they and the others each get a loop of their own.
// Until barriers are in place, the two are one list, in which each operation says who runs it.
#include "generators/backend/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

using Ops = std::vector<Op>;

// More warps than a tile asks for only repeat its work.
int first_warps(const Program &program) {
    int count = 0;
    for (const auto &[name, tile] : program.tiles) count = std::max(count, tile.directives.only_warps);
    return count;
}

class ReplaceTile : public IRMutator {
public:
    ReplaceTile(std::string from, const Tile &to) : from_(std::move(from)), to_(to) {}

    void in(Op &op) {
        for (Expr *e : {&op.value, &op.where, &op.a.value})
            if (e->defined()) *e = mutate(*e);
        if (op.a.tile == from_) op.a.tile = to_.name;
        for (Ops *nested : {&op.body, &op.otherwise})
            for (Op &inner : *nested) in(inner);
    }

private:
    std::string from_;
    const Tile &to_;

    using IRMutator::visit;
    Expr visit(const Call *call) override {
        return is_read_of(call, from_) ? read_tile(to_, call->args) : IRMutator::visit(call);
    }
};

// True if each thread of `reader` wants only the elements that it computed in `map`.
bool reads_own_part(const Op &reader, const Op &map) {
    if (reader.b.tile == map.tile) return false;
    if (reader.a.tile == map.tile)
        return as_tile_read(reader.a.value) != nullptr && reader.a.k_dimension == 0 &&
               !reader.a.k_in_halves && reader.a.k == map.axes[0].layout &&
               reader.a.outer == map.axes[1].layout;
    for (const Expr &e : {reader.value, reader.where})
        for (const Call *read : tile_reads(e))
            for (size_t n = 0; tile_name(read) == map.tile && n < read->args.size(); n++)
                if (std::none_of(reader.axes.begin(), reader.axes.end(), [&](const Axis &axis) {
                        return expr_uses_var(read->args[n], axis.name) && axis.layout == map.axes[n].layout;
                    }))
                    return false;
    return true;
}

bool writes_shared(const Op &op, const Program &program) {
    const std::set<std::string> names = op.writes();
    return std::any_of(names.begin(), names.end(),
                       [&](const std::string &name) { return program.tiles.at(name).shared; });
}

// The register tile that holds the map's values. If it is a new one, `ops` gets the map that fills it.
const Tile &hold(const Op &map, Ops &ops, Program &program) {
    const Tile &shared = program.tiles.at(map.tile);
    if (const Call *read = as_tile_read(map.value))
        if (const Tile &source = program.tiles.at(tile_name(read));
            source.packed && source.per_step && equal(map.value, own_element(source, map.axes)))
            return source;
    const Tile &held =
        add_register_twin(program, map, "_held", shared.type.bits() == 16 && map.axes.size() == 2);
    ops.emplace_back(map).tile = held.name;
    return held;
}

// The first warps go on from their registers, and only then store what the others need. So an asynchronous
// contraction of theirs hides the hand-over.
void hand_over_last(Program &program) {
    Ops &body = program.body;
    const auto is_handed = [&](const Op &op) {
        return op.role == Role::first && op.kind == Kind::map && writes_shared(op, program);
    };
    const auto start = std::find_if(body.begin(), body.end(), is_handed);
    const Ops tail(start, body.end());
    bool possible = true;
    for (const Op &op : tail)
        if (is_handed(op))
            for_each_op(body, [&](const Op &reader) { possible = possible && reads_own_part(reader, op); });
        else if (writes_shared(op, program))
            possible = false;
    if (!possible) return;

    body.erase(start, body.end());
    Ops stores, of_others;
    std::map<std::string, std::string> held;
    for (Op op : tail) {
        const bool handed = is_handed(op);
        if (op.role == Role::all) of_others.emplace_back(op).role = Role::others;
        op.role = Role::first;
        for (const auto &[shared, own] : held) ReplaceTile(shared, program.tiles.at(own)).in(op);
        if (!handed) {
            body.push_back(op);
            continue;
        }
        const Tile &own = hold(op, body, program);
        held[op.tile] = own.name;
        stores.emplace_back(op).value = own_element(own, op.axes);
    }
    body.insert(body.end(), stores.begin(), stores.end());
    body.insert(body.end(), of_others.begin(), of_others.end());
}

Ops run_by(Role role, const Ops &ops) {
    Ops kept;
    for (Op op : ops) {
        if (op.role != Role::all && op.role != role) continue;
        op.role = Role::all;
        op.body = run_by(role, op.body);
        op.otherwise = run_by(role, op.otherwise);
        kept.push_back(op);
    }
    return kept;
}

}  // namespace

void assign_roles(Program &program) {
    for (Op &op : program.body) {
        const std::set<std::string> written = op.writes();
        // A copy belongs to whoever the schedule has fill its ring.
        if (op.kind != Kind::copy && !written.empty() &&
            program.tiles.at(*written.begin()).directives.only_warps > 0) {
            op.role = Role::first;
            continue;
        }
        for (const std::string &name : op.reads())
            if (const Tile &read = program.tiles.at(name);
                read.directives.only_warps > 0 && !read.shared && read.per_step)
                refuse(name, "only some warps compute it, so the others must read it from shared memory");
    }
    hand_over_last(program);
}

void branch_on_roles(Program &program) {
    for (Op &op : program.consumer) {
        bool divided = false;
        for_each_op({op}, [&](const Op &inner) { divided = divided || inner.role != Role::all; });
        if (!divided) continue;
        Op branch(Kind::branch);
        branch.where = warp_variable() < first_warps(program);
        branch.body = run_by(Role::first, {op});
        branch.otherwise = run_by(Role::others, {op});
        op = branch;
    }
}

}  // namespace halation::tile
