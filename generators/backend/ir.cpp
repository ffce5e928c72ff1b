#include "generators/backend/ir.h"

#include <numeric>

namespace halation::tile {
using namespace Halide::Internal;

namespace {
constexpr std::string_view kTilePrefix = "tile ";
}

int Tile::elements() const { return std::accumulate(extents.begin(), extents.end(), 1, std::multiplies<>()); }

int Tile::panel_width() const {
    return extents.size() == 2 && row_bytes() % 16 == 0 ? std::gcd(row_bytes(), directives.widest_panel) : 0;
}

int Tile::stage_bytes() const { return (elements() * type.bytes() + 15) / 16 * 16; }

std::set<std::string> Op::reads() const {
    std::set<std::string> names;
    std::vector<Expr> expressions = at;
    expressions.insert(expressions.end(), {value, where, a.value, b.value});
    for (const Expr &e : expressions)
        for (const Call *read : tile_reads(e)) names.insert(tile_name(read));
    const bool accumulates = kind == Kind::reduce || kind == Kind::contract || kind == Kind::combine_lanes;
    if (accumulates && !overwrite) names.insert(tile);
    if (!source.empty()) names.insert(source);
    for (const auto *nested : {&body, &otherwise, &retired})
        for (const Op &op : *nested) names.merge(op.reads());
    return names;
}

std::set<std::string> Op::writes() const {
    std::set<std::string> names;
    const bool only_names_it = kind == Kind::store || kind == Kind::await || kind == Kind::release ||
                               kind == Kind::look_up || kind == Kind::warm || kind == Kind::load_ahead;
    if (!tile.empty() && !only_names_it) names.insert(tile);
    if (!largest_chain.empty()) names.insert(largest_chain);
    for (const auto *nested : {&body, &otherwise})
        for (const Op &op : *nested) names.merge(op.writes());
    return names;
}

bool Program::has_producer() const {
    return std::any_of(tiles.begin(), tiles.end(),
                       [](const auto &entry) { return entry.second.from_producer; });
}

Expr step_variable() { return axis_variable("step"); }

Expr warp_variable() { return axis_variable("warp"); }

Expr axis_variable(const std::string &name) { return Variable::make(Halide::Int(32), name); }

Expr read_tile(const Tile &tile, const std::vector<Expr> &coordinates) {
    return Call::make(tile.type, text(kTilePrefix, tile.name), coordinates, Call::PureExtern);
}

Expr own_element(const Tile &tile, const std::vector<Axis> &axes) {
    std::vector<Expr> coordinates;
    for (size_t n = 0; n < tile.extents.size(); n++) coordinates.push_back(axis_variable(axes[n].name));
    return read_tile(tile, coordinates);
}

const Tile &add_register_twin(Program &program, const Op &map, const std::string &suffix, bool packed) {
    const Tile &original = program.tiles.at(map.tile);
    Tile twin;
    twin.name = original.name + suffix;
    twin.type = original.type;
    twin.extents = original.extents;
    twin.directives.only_warps = original.directives.only_warps;
    twin.per_step = true;
    twin.packed = packed;
    for (const Axis &axis : map.axes) twin.layout.push_back(axis.layout);
    return program.tiles[twin.name] = twin;
}

const Call *as_tile_read(const Expr &e) {
    const auto *call = e.as<Call>();
    return call != nullptr && call->name.rfind(kTilePrefix, 0) == 0 ? call : nullptr;
}

std::string tile_name(const Call *read) { return read->name.substr(kTilePrefix.size()); }

bool is_read_of(const Expr &e, const std::string &tile) {
    const Call *read = as_tile_read(e);
    return read != nullptr && tile_name(read) == tile;
}

std::vector<const Call *> calls_in(const Expr &e) {
    struct Finder : IRGraphVisitor {
        std::vector<const Call *> found;
        using IRGraphVisitor::visit;
        void visit(const Call *call) override {
            found.push_back(call);
            IRGraphVisitor::visit(call);
        }
    } finder;
    if (e.defined()) e.accept(&finder);
    return finder.found;
}

std::vector<const Call *> tile_reads(const Expr &e) {
    std::vector<const Call *> reads;
    for (const Call *call : calls_in(e))
        if (as_tile_read(call) != nullptr) reads.push_back(call);
    return reads;
}

bool is_scalar(const Expr &e, const std::vector<Axis> &axes) {
    return tile_reads(e).empty() && std::none_of(axes.begin(), axes.end(), [&](const Axis &axis) {
               return expr_uses_var(e, axis.name);
           });
}

Expr conjuncts(const Expr &condition, const std::function<bool(const Expr &)> &wanted) {
    const auto *both = condition.as<And>();
    if (both == nullptr) return wanted(condition) ? condition : const_true();
    const Expr a = conjuncts(both->a, wanted), b = conjuncts(both->b, wanted);
    return is_const_one(a) ? b : is_const_one(b) ? a : a && b;
}

std::optional<Choice> as_choice(const Expr &e) {
    if (const auto *select = e.as<Select>())
        return Choice{select->condition, select->true_value, select->false_value};
    const Call *lazy = Call::as_intrinsic(e, {Call::if_then_else});
    if (lazy == nullptr) return std::nullopt;
    return Choice{lazy->args[0], lazy->args[1], lazy->args.size() > 2 ? lazy->args[2] : make_zero(e.type())};
}

bool meets(const std::set<std::string> &a, const std::set<std::string> &b) {
    return std::any_of(a.begin(), a.end(), [&](const std::string &name) { return b.count(name) != 0; });
}

void for_each_op(const std::vector<Op> &ops, const std::function<void(const Op &)> &visit) {
    for (const Op &op : ops) {
        visit(op);
        for_each_op(op.body, visit);
        for_each_op(op.otherwise, visit);
    }
}

}  // namespace halation::tile
