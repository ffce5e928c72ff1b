// When only the first warps compute part of the loop, they and the others each get a loop of their own.
// Until barriers are in place, the two are one list, in which each operation says who runs it.
#include "generators/backend/passes/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// More warps than a tile asks for only repeat its work.
int first_warps(const Program &program) {
    int count = 0;
    for (const auto &[name, tile] : program.tiles) count = std::max(count, tile.directives.only_warps);
    return count;
}

void replace_tile(Op &whole, const std::string &from, const Tile &to) {
    Ops ops{whole};
    change_each_op(ops, [&](Op &op) {
        for (Expr *e : op.expressions())
            *e = rewritten(*e, [&](const Expr &node) {
                const Call *read = as_tile_read(node);
                return read != nullptr && tile_name(read) == from ? read_tile(to, read->args) : node;
            });
        if (auto *contract = op.as<Contract>(); contract != nullptr && contract->a.tile == from)
            contract->a.tile = to.name;
    });
    whole = ops[0];
}

// True if each thread of `reader` wants only the elements that it computed in `map`.
bool reads_own_part(const Op &reader, const Map &map) {
    if (const auto *contract = reader.as<Contract>()) {
        const Operand &a = contract->a;
        return contract->b.tile != map.tile &&
               (a.tile != map.tile ||
                (as_tile_read(a.value) != nullptr && a.k_dimension == 0 && !a.k_in_halves &&
                 a.k == map.axes[0].layout && a.outer == map.axes[1].layout));
    }
    for (const Expr &e : reader.expressions())
        for (const Call *read : tile_reads(e))
            for (size_t n = 0; tile_name(read) == map.tile && n < read->args.size(); n++)
                if (const Axis *axis = as_axis(read->args[n], reader.axes());
                    axis == nullptr || !(axis->layout == map.axes[n].layout))
                    return false;
    return true;
}

bool writes_shared(const Op &op, const Program &program) {
    const Names names = op.writes();
    return std::any_of(names.begin(), names.end(),
                       [&](const std::string &name) { return program.tiles.at(name).shared; });
}

// The register tile that holds the map's values. If it is a new one, `ops` gets the map that fills it.
const Tile &hold(const Map &map, Ops &ops, Program &program) {
    const Tile &shared = program.tiles.at(map.tile);
    if (const Call *read = as_tile_read(map.value))
        if (const Tile &source = program.tiles.at(tile_name(read));
            source.packed && source.per_step && source.extents == shared.extents &&
            equal(map.value, own_element(source, map.axes)))
            return source;
    Tile &held = program.add_tile(shared, "_held", map.axes);
    held.per_step = true;
    held.packed = shared.type.bits() == 16 && map.axes.size() == 2 && map.axes[0].layout.registers() % 2 == 0;
    ops.emplace_back(Map{{{map.axes}, held.name}, map.value}).role = Role::first;
    return held;
}

// The first warps go on from their registers, and only then store what the others need. So an asynchronous
// contraction of theirs hides the hand-over.
void hand_over_last(Program &program) {
    Ops &body = program.body;
    const auto is_handed = [&](const Op &op) {
        return op.role == Role::first && op.is<Map>() && writes_shared(op, program);
    };
    const auto start = std::find_if(body.begin(), body.end(), is_handed);
    const Ops tail(start, body.end());
    bool possible = true;
    for (const Op &op : tail)
        if (is_handed(op))
            for_each_op(body, [&](const Op &reader) {
                possible = possible && reads_own_part(reader, *op.as<Map>());
            });
        else if ((writes_shared(op, program) && !op.is<Copy>()) || op.is<Store>())
            possible = false;
    if (!possible) return;

    body.erase(start, body.end());
    Ops stores, of_others;
    std::map<std::string, std::string> held;
    for (Op op : tail) {
        if (op.is<Copy>()) {
            body.push_back(op);
            continue;
        }
        const bool handed = is_handed(op);
        if (op.role == Role::all) of_others.emplace_back(op).role = Role::others;
        op.role = Role::first;
        for (const auto &[shared, own] : held) replace_tile(op, shared, program.tiles.at(own));
        if (!handed) {
            body.push_back(op);
            continue;
        }
        Map &map = *op.as<Map>();
        const Tile &own = hold(map, body, program);
        held[map.tile] = own.name;
        map.value = own_element(own, map.axes);
        stores.push_back(op);
    }
    append(body, stores);
    append(body, of_others);
}

// In the other warps, what the first ones fold in registers is stale, and so is all that is made from it.
// It may reach memory only through the first.
void expect_no_stale_results(const Program &program) {
    std::map<std::string, std::string> stale;  // each tile's cause
    for (const Op &op : program.body)
        for (const std::string &name : op.writes())
            if (op.role == Role::first && !program.tiles.at(name).shared)
                stale[name] = program.tiles.at(name).func;
    const auto follow = [&](const Op &op, bool by_all) {
        for (const std::string &name : op.is<Nest>() ? Names{} : op.reads()) {
            if (stale.count(name) == 0) continue;
            if (by_all || last_holding_warp(op.axes()) >= first_warps(program))
                refuse(stale.at(name), "only some warps compute it, but others need it for ",
                       program.func_of(op), "; pass it through store_in(MemoryType::GPUShared)");
            if (op.is<OnTile>() && !writes_shared(op, program)) stale[op.tile()] = stale.at(name);
        }
    };
    for (const Op &whole : program.body)
        for_each_op({whole}, [&](const Op &op) {
            if (whole.role == Role::all) return follow(op, true);
            if (op.is<OnTile>() && last_holding_warp(op.axes()) >= first_warps(program))
                refuse(program.func_of(op), "it lies in more warps than the ", first_warps(program),
                       " of only_on_warps; give it a smaller grid");
        });
    for_each_op(program.after, [&](const Op &op) { follow(op, false); });
}

Ops run_by(Role role, const Ops &ops) {
    Ops kept;
    for (Op op : ops) {
        if (op.role != Role::all && op.role != role) continue;
        op.role = Role::all;
        if (auto *nest = op.as<Nest>()) *nest = {run_by(role, nest->body), run_by(role, nest->otherwise)};
        kept.push_back(op);
    }
    return kept;
}

}  // namespace

void assign_roles(Program &program) {
    for (Op &op : program.body) {
        const Names written = op.writes();
        // A copy belongs to whoever the schedule has fill its ring.
        if (!op.is<Copy>() && !written.empty() &&
            std::all_of(written.begin(), written.end(), [&](const std::string &name) {
                return program.tiles.at(name).directives.only_warps > 0;
            }))
            op.role = Role::first;
    }
    expect_no_stale_results(program);
    hand_over_last(program);
}

void branch_on_roles(Program &program) {
    for (Op &op : program.consumer) {
        if (any_op({op}, [](const Op &inner) { return inner.role != Role::all; }))
            op = branch_on(warp_variable() < first_warps(program), run_by(Role::first, {op}),
                           run_by(Role::others, {op}));
    }
}

}  // namespace halation::tile
