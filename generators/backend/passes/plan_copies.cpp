// A shared tile that only holds an input's elements is filled by a copy; ir/copy_plan.h says how. One that no
// copy can fill stays a map, of plain loads and stores, unless its schedule asks for what only a copy has.
#include <numeric>
#include <utility>

#include "generators/backend/passes/index_loads.h"
#include "generators/backend/passes/passes.h"
#include "generators/backend/passes/plan_conversion.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

constexpr int kWordBytes = 4;

class Planner {
public:
    Planner(const Map &map, const Program &program)
        : map_(map), program_(program), tile_(program.tiles.at(map.tile)), engine_(tile_.directives.engine) {}

    CopyPlan plan;

    // Returns why no copy can fill the tile, or nothing if `plan` can.
    std::string try_planning() {
        const std::optional<GuardedLoad> source = as_guarded_load(map_.value);
        if (!source && may_convert()) {
            plan.lines = plan.rows = tile_.rows();
            return plan_conversion(map_, plan);
        }
        if (!source || !tile_reads(map_.value).empty() || map_.axes.empty() || map_.axes.size() > 2)
            return "it is not one or two dimensions of an input's elements, unchanged or 0";
        plan.buffer = source->load->param;
        plan.where = source->where;
        plan.warps = tile_.from_producer ? 1 : program_.directives.warps;
        indices_ = source->load->args;
        const int rows = map_.axes.size() == 1 ? tile_.extents[0] : tile_.rows();
        if (rows % plan.warps != 0)
            return text("its ", rows, " rows do not divide among ", plan.warps, " warps");
        plan.lines = plan.rows = rows / plan.warps;
        std::string obstacle = map_.axes.size() == 1 ? plan_list() : plan_rectangle();
        if (obstacle.empty() && engine_ == CopyEngine::direct) return obstacle_to_direct_loads();
        if (!obstacle.empty() || !is_bulk(engine_)) return obstacle;
        if (!program_.architecture->has(kBulkCopies))
            return program_.architecture->name + " has no bulk copies";
        return engine_ == CopyEngine::bulk ? plan_boxes() : plan_one_box();
    }

private:
    const Map &map_;
    const Program &program_;
    const Tile &tile_;
    const CopyEngine engine_;
    std::vector<Expr> indices_;

    // Such a copy ends with the fence that only the chips with bulk copies have.
    bool may_convert() const {
        return tile_.from_producer && program_.architecture->has(kBulkCopies) && tile_.per_step &&
               engine_ == CopyEngine::asynchronous && tile_.type.bits() == 16 && map_.axes.size() == 2 &&
               tile_.inner == 0 && tile_.panel_width() == 128 && tile_.rows() % 4 == 0 &&
               tile_reads(map_.value).empty();
    }

    int lanes() const { return program_.architecture->warp_size; }
    int row_bytes() const { return map_.axes[tile_.inner].extent * tile_.type.bytes(); }
    const Axis &line_axis() const { return map_.axes[plan.line_axis]; }

    void hoist_index_loads(const Expr &guard) {
        plan.at = indices_;
        plan.index_loads = take_index_loads(plan.at, guard);
    }

    std::string plan_list() {
        hoist_index_loads(plan.where);
        const bool fits = tile_.type.bytes() == 4 && !is_bulk(engine_);
        return fits ? "" : "a copy of one dimension moves 4-byte elements, and not in bulk";
    }

    std::string plan_rectangle() {
        const Axis &inner = map_.axes[tile_.inner];
        plan.lines_are_rows = std::none_of(indices_.begin(), indices_.end(), [&](const Expr &index) {
            return loads(index) && uses(index, inner);
        });
        plan.line_axis = plan.lines_are_rows ? 1 - tile_.inner : tile_.inner;
        const Axis &across = map_.axes[1 - plan.line_axis];
        for (const Expr &index : indices_)
            if (uses(index, across) && (uses(index, line_axis()) || loads(index)))
                return text("its index ", in_users_words(index, map_.axes), " depends on both ", across.label,
                            " and ", loads(index) ? "a load" : line_axis().label);
        hoist_index_loads(
            conjuncts(plan.where, [&](const Expr &condition) { return !uses(condition, across); }));
        if (goes_in_words(inner)) return "";
        if (tile_.panel_width() == 0 || row_bytes() % 16 != 0)
            return text("its rows of ", row_bytes(), " bytes are not a multiple of 16");
        if (!plan.lines_are_rows && row_bytes() != tile_.row_bytes())
            return text("it joins two inputs along ", inner.label, ", on which a loaded index depends");
        if (!plan.lines_are_rows) plan.lines = inner.extent;
        plan.piece = 16 / tile_.type.bytes();
        // 8 lanes read one 128-byte line of the cache; more if the warp has too few rows to be busy.
        plan.lanes_in_row = std::gcd(row_bytes() / 16, std::max(tile_.directives.widest_panel / 16,
                                                                lanes() / std::gcd(plan.rows, lanes())));
        if (program_.architecture->has(kCachePolicies)) plan.streamed = tile_.directives.streamed;
        plan.checked = !moves_in_pieces(plan.buffer, indices_, plan.where, inner);
        return plan.checked ? obstacle_to_checking(across) : "";
    }

    // Plans pieces of 4 bytes, for an input that is declared to be aligned only so far. Elements of that size
    // always are, so long rows of them are better checked as they run.
    bool goes_in_words(const Axis &inner) {
        const int size = tile_.type.bytes();
        if (plan.buffer.host_alignment() != kWordBytes || (size == kWordBytes && row_bytes() > 16) ||
            is_bulk(engine_) || row_bytes() % kWordBytes != 0 || !plan.lines_are_rows ||
            !moves_in_pieces(plan.buffer, indices_, plan.where, inner, kWordBytes))
            return false;
        plan.piece = kWordBytes / size;
        // 8 lanes read one sector of the cache.
        while (plan.lanes_in_row < std::min(8, row_bytes() / kWordBytes)) plan.lanes_in_row *= 2;
        return true;
    }

    // The check across the lines is made once, before the loop.
    std::string obstacle_to_checking(const Axis &across) const {
        const std::string unaligned = "its rows may be unaligned, and then ";
        if (engine_ != CopyEngine::asynchronous) return text(unaligned, "it needs the asynchronous engine");
        if (uses(plan.where, line_axis()) || expr_uses_var(plan.where, "step"))
            return text(unaligned, "its condition may depend only on ", across.label);
        for (const Expr &index : indices_)
            if (uses(index, across) && expr_uses_var(index, "step"))
                return text(unaligned, "it may not move along ", across.label, " from step to step");
        return "";
    }

    bool has_rows_of_panels() const {
        return plan.lines_are_rows && tile_.panel_width() == 128 && row_bytes() % 128 == 0;
    }
    // The copy engine cannot test a condition for each row.
    bool suits_boxes() const { return has_rows_of_panels() && !uses(plan.where, line_axis()); }

    std::string obstacle_to_direct_loads() const {
        if (!program_.architecture->has(kDirectLoads))
            return program_.architecture->name + " has no direct loads";
        if (map_.axes.size() == 2 && has_rows_of_panels() && plan.piece * tile_.type.bytes() == 16 &&
            plan.rows % 8 == 0 && tile_.depth == 2)
            return "";
        return "direct loads need a ring of 2, aligned rows of a multiple of 128 bytes, "
               "and a multiple of 8 of them for each warp";
    }

    std::string plan_one_box() {
        plan.tries_one_box = true;
        if (plan.at.size() > 5 || !suits_boxes() || plan.rows > 256 || !plan.index_loads.empty())
            return "one box has at most 5 dimensions and 256 rows of a multiple of 128 bytes, and no loaded "
                   "index";
        return "";
    }

    std::string plan_boxes() {
        const int box = plan.box_rows = tile_.directives.box_rows;
        if (plan.at.size() != 5 || !suits_boxes() || box < 8 || box % 8 != 0 || plan.rows % box != 0 ||
            plan.rows / box > lanes() / 2)
            return text("a bulk copy needs a 5-dimensional input, rows of a multiple of 128 bytes, and its ",
                        plan.rows, " rows cut into at most ", lanes() / 2, " boxes of a multiple of 8");
        plan.lines = 2 * plan.rows / box;
        return "";
    }
};

// The parts of a map that one copy each could fill: two if it is select(column < constant, a, b), or else
// one.
std::vector<Map> side_by_side(const Map &map, const Tile &tile) {
    const std::optional<Choice> choice = as_choice(map.value);
    const auto *less = choice && !as_guarded_load(map.value) ? choice->condition.as<LT>() : nullptr;
    if (less == nullptr || map.axes.size() != 2) return {map};
    const Axis &column = map.axes[tile.inner];
    const auto seam = static_cast<int>(as_const_int(less->b).value_or(0));
    if (as_axis(less->a, {column}) == nullptr || seam <= 0 || seam >= column.extent) return {map};
    std::vector<Map> parts{{map, choice->if_true},
                           {map, with_values(choice->if_false, {{column.name, less->a + seam}})}};
    parts[0].axes[tile.inner].extent = seam;
    parts[1].axes[tile.inner].extent -= seam;
    return parts;
}

// Returns why no copies can do what the map does, or nothing if `copies` do.
std::string try_copying(const Map &map, const Program &program, Ops &copies) {
    const Tile &tile = program.tiles.at(map.tile);
    int first_column = 0;
    for (const Map &part : side_by_side(map, tile)) {
        Planner planner(part, program);
        if (std::string obstacle = planner.try_planning(); !obstacle.empty()) return obstacle;
        planner.plan.first_column = first_column;
        first_column += part.axes[tile.inner].extent;
        copies.emplace_back(Copy{{part, planner.plan}});
    }
    return "";
}

void expect_rollable(const Map &map, const Program &program) {
    const Names sources = tiles_in(map.value);
    if (map.axes.size() != 2 || std::any_of(sources.begin(), sources.end(), [&](const std::string &name) {
            return !program.tiles.at(name).shared;
        }))
        refuse(program.tiles.at(map.tile).func,
               "keep_rolled needs two dimensions, and no read of a tile in registers");
}

}  // namespace

void plan_copies(Program &program) {
    std::multiset<std::string> writers;
    for (const Ops *section : program.sections())
        for (const Op &op : *section) writers.insert(op.tile());
    std::map<std::string, size_t> numbers;
    for (Ops *section : program.sections())
        for (const Op &op : std::exchange(*section, {})) {
            const auto *map = op.as<Map>();
            if (map == nullptr || !program.tiles.at(map->tile).shared) {
                section->push_back(op);
                continue;
            }
            const Tile &tile = program.tiles.at(map->tile);
            if (tile.directives.rolled) expect_rollable(*map, program);
            Ops copies;
            const std::string obstacle = section == &program.after      ? "it comes after the loop"
                                         : writers.count(tile.name) > 1 ? "it has an update"
                                         : tile.per_step != (section == &program.body)
                                             ? "it is stored outside its loop"
                                             : try_copying(*map, program, copies);
            if (obstacle.empty()) {
                for (Op &copy : copies) name_index_registers(copy.as<Copy>()->plan, numbers);
                append(*section, copies);
            } else if (tile.depth > 1 || tile.from_producer ||
                       tile.directives.engine != CopyEngine::asynchronous) {
                refuse(tile.func, "no copy can fill it, since ", obstacle,
                       "; change that, or drop its ring_buffer, async and copy_with");
            } else {
                section->push_back(op);
            }
        }
}

}  // namespace halation::tile
