#include "generators/backend/passes/read_stage.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// Gives each loop that has no name yet the next axis.
void add_other_loops(const Axes &loops, Axes &axes, std::map<std::string, Expr> &renamed) {
    for (const Axis &loop : loops) {
        if (renamed.count(loop.name) != 0) continue;
        axes.push_back({text("x", axes.size()), loop.extent, loop.label});
        renamed[loop.name] = variable(axes.back().name);
    }
}

// Halide lets the last of several writes win, but threads write in no order. This can tell only where the
// places are fixed, and is the user's promise elsewhere.
void expect_distinct_places(const Store &store) {
    const auto moves_alone = [&](const Axis &axis) {
        return std::any_of(store.at.begin(), store.at.end(), [&](const Expr &index) {
            return is_scalar(simplified(index - variable(axis.name)), store.axes);
        });
    };
    if (std::all_of(store.axes.begin(), store.axes.end(), moves_alone)) return;
    const auto at_element = [&](const Expr &e, int element) {
        std::map<std::string, Expr> coordinates;
        for (const Axis &axis : store.axes) {
            coordinates[axis.name] = element % axis.extent;
            element /= axis.extent;
        }
        return with_values(e, coordinates);
    };
    int elements = 1;
    for (const Axis &axis : store.axes) elements *= axis.extent;
    std::set<std::vector<int64_t>> places;
    for (int element = 0; element < elements; element++) {
        const Expr wanted = simplified(at_element(store.where, element));
        if (!is_const(wanted)) return;
        std::vector<int64_t> place;
        for (const Expr &index : store.at) {
            const auto moved = as_const_int(simplified(at_element(index, element) - at_element(index, 0)));
            if (!moved) return;
            place.push_back(*moved);
        }
        if (is_const_one(wanted) && !places.insert(place).second)
            refuse(store.func,
                   "one update writes an element of it twice; leave out the others with RDom::where");
    }
}

// What `value` combines with the tile's own element, by a chain of such nodes. Undefined if it is that
// element alone, and nothing if it is no such chain.
template <class Node>
std::optional<Expr> term_of(const Expr &value, const Expr &own) {
    if (graph_equal(value, own)) return Expr();
    if (const auto *difference = value.as<Sub>(); difference != nullptr && std::is_same_v<Node, Add>)
        if (const std::optional<Expr> rest = term_of<Node>(difference->a, own))
            return rest->defined() ? *rest - difference->b : -difference->b;
    const auto *node = value.as<Node>();
    if (node == nullptr) return std::nullopt;
    for (const auto &[chain, other] : {std::pair{node->a, node->b}, {node->b, node->a}})
        if (const std::optional<Expr> rest = term_of<Node>(chain, own))
            return rest->defined() ? Node::make(*rest, other) : other;
    return std::nullopt;
}

Reduce read_reduction(const Map &update, const Tile &tile) {
    const Expr own = own_element(tile, update.axes);
    for (const auto &[combiner, term] : {std::pair{Combiner::sum, term_of<Add>(update.value, own)},
                                         {Combiner::maximum, term_of<Max>(update.value, own)},
                                         {Combiner::minimum, term_of<Min>(update.value, own)}}) {
        if (!term || !term->defined() || tiles_in(*term).count(tile.name) != 0) continue;
        if (update.axes.size() > tile.extents.size() + 1)
            refuse(tile.func, "it reduces over two dimensions at once; write a Func for each");
        if (tile.type.bits() != 32)
            refuse(tile.func, "it reduces in ", tile.type, "; cast its terms to a type of 32 bits");
        return {{update, combiner}, *term};
    }
    refuse(tile.func, "its update over ", update.axes.back().label,
           " is not a sum, a maximum or a minimum; write ", tile.func, " += term, or ", tile.func, " = max(",
           tile.func, ", term)");
}

Contract read_contraction(const Reduce &sum, const Tile &tile, const Matmul &how,
                          const Architecture &architecture) {
    const Instruction *instruction = architecture.instruction(how.instruction);
    if (instruction == nullptr)
        refuse(tile.func, architecture.name, " has no instruction ", how.instruction, "; use ",
               architecture.newest_instruction().name);
    const auto *product = sum.term.as<Mul>();
    if (sum.combiner != Combiner::sum || product == nullptr || sum.axes.size() != 3 ||
        how.m_dimension / 2 != 0 || how.m_dimension < 0)
        refuse(tile.func,
               "tile_matmul needs a two-dimensional sum of products, with m along dimension 0 or 1");
    Contract contract{sum, tile.func, how, instruction};
    const std::vector<Type> &types = instruction->operand_types;
    for (const Expr &factor : {product->a, product->b}) {
        const auto *widened = factor.as<Cast>();
        Expr value = widened != nullptr ? widened->value : Expr();
        if (instruction->takes_e4m3()) {
            const auto *call = value.as<Call>();
            if (call == nullptr || call->name != "from_e4m3")
                refuse(tile.func, instruction->name,
                       " multiplies e4m3fn; write each factor as a cast of from_e4m3");
            value = call->args[0];
        }
        if (!value.defined() || tile.type != instruction->accumulator_type ||
            std::count(types.begin(), types.end(), value.type()) == 0) {
            std::string names;
            for (const Type &type : types) names += text(names.empty() ? "" : " or ", type);
            refuse(tile.func, instruction->name, " multiplies ", names, " into ",
                   instruction->accumulator_type, "; write each factor as a cast from the one to the other");
        }
        (uses(factor, sum.axes[how.m_dimension]) ? contract.a : contract.b).value = value;
    }
    const Expr &a = contract.a.value, &b = contract.b.value;
    if (!a.defined() || !b.defined() || a.type() != b.type() || uses(a, sum.axes[1 - how.m_dimension]))
        refuse(tile.func, "a tile_matmul needs one factor along each of its dimensions, of one type");
    contract.b.is_b = true;
    return contract;
}

}  // namespace

Expr with_axes_renamed(const Expr &e, const std::map<std::string, Expr> &values) {
    return rewritten(with_values(e, values), [](const Expr &node) {
        const Call *read = as_tile_read(node);
        if (read == nullptr) return node;
        std::vector<Expr> indices = read->args;
        for (Expr &index : indices) index = simplified(index);
        return Call::make(read->type, read->name, indices, read->call_type);
    });
}

Expr is_among(const Axis &axis, int first, int count) {
    return both(first > 0 ? first <= variable(axis.name) : const_true(),
                first + count < axis.extent ? variable(axis.name) < first + count : const_true());
}

Store read_store(const StageOfFunc &stage, const Halide::Parameter &buffer) {
    Store store{{}, stage.func, buffer, stage.at, stage.value, stage.where};
    std::map<std::string, Expr> renamed;
    add_other_loops(stage.loops, store.axes, renamed);
    for (Expr &index : store.at) index = with_axes_renamed(index, renamed);
    for (Expr *e : {&store.value, &store.where}) *e = with_axes_renamed(*e, renamed);
    expect_distinct_places(store);
    // A row's place is worked out before its condition is tested.
    for (Expr &index : store.at)
        if (loads(index) && !is_scalar(index, store.axes)) index = lazy_choice(store.where, index, 0);
    return store;
}

Op read_stage(const StageOfFunc &stage, const Tile &tile, const Architecture &architecture) {
    Map map{{{tile.axes()}, tile.name}};
    std::map<std::string, Expr> renamed;
    Expr guard = const_true();
    for (size_t n = 0; n < stage.at.size(); n++) {
        std::optional<int> first = as_const_int(stage.at[n]);
        int count = 1;
        for (const Axis &loop : stage.loops) {
            if (first || renamed.count(loop.name) != 0) continue;
            first = offset_from(stage.at[n], loop);
            if (!first) continue;
            count = loop.extent;
            renamed[loop.name] = simplified(variable(map.axes[n].name) - *first);
        }
        if (!first && expr_uses_var(stage.at[n], "step"))
            refuse(tile.func,
                   "it keeps a part of its tile for each step; store it where it is computed, with no "
                   "store_root, and use compute_with only between folds");
        if (!first)
            refuse(
                tile.func, "it writes at ", in_users_words(stage.at[n], stage.loops), " along ",
                tile.labels[n],
                "; write a range of consecutive elements, with no split, and choose among them with select");
        guard = both(guard, is_among(map.axes[n], *first, count));
    }
    add_other_loops(stage.loops, map.axes, renamed);
    const auto over_axes = [&](const Expr &e) {
        return with_axes_renamed(
            with_element_replaced(e, read_tile(tile, stage.at), own_element(tile, map.axes)), renamed);
    };
    map.value = over_axes(stage.value);
    Expr where = over_axes(stage.where);
    if (!reads_only_own_element(map.value, tile, map.axes) || !reads_only_own_element(where, tile, map.axes))
        refuse(tile.func,
               "its update reads other elements of it, which only a serial loop could order; "
               "read those from another Func");
    // Outside the part that the stage writes, even its condition may not be safe to evaluate.
    where = is_const_one(where) ? guard : lazy_choice(guard, where, const_false());

    if (map.axes.size() == tile.extents.size()) {
        map.value = lazy_choice(where, map.value, own_element(tile, map.axes));
        return map;
    }
    Reduce reduce = read_reduction(map, tile);
    if (tiles_in(where).count(tile.name) != 0)
        refuse(tile.func, "its condition reads its own running value; reduce with max or min instead");
    if (!tile.directives.matmul) {
        reduce.term = lazy_choice(where, reduce.term, identity_of(reduce.combiner, tile.type));
        return reduce;
    }
    if (!is_const_one(where))
        refuse(tile.func,
               "a tile_matmul updates its whole tile; put the condition in a select in its factors");
    return read_contraction(reduce, tile, *tile.directives.matmul, architecture);
}

}  // namespace halation::tile
