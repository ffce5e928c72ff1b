// Layouts come from tile_matmul and spread, and flow along elementwise operations. Nothing is searched
// for, and no data moves between threads to mend a mismatch: that is refused.
#include <numeric>

#include "generators/backend/ir/registers.h"
#include "generators/backend/passes/matmul_layouts.h"
#include "generators/backend/passes/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// Beyond these, a tile that every thread would hold whole is surely a mistake.
constexpr int kLongestReplicatedAxis = 64, kMostReplicatedElements = 1024;

// One dimension of a register tile, as an operation reads or writes it.
struct Access {
    const Tile *tile;
    int dimension;
    Expr index;

    int extent() const { return tile->extents[dimension]; }
};

// An elementwise operation, and the layouts that its axes have so far.
struct Flow {
    std::string func;
    Axes *axes;
    std::vector<Access> accesses;
    bool fills_memory;  // a store, or a map to a shared tile
    std::vector<std::optional<AxisLayout>> layouts;
};

class Assigner {
public:
    explicit Assigner(Program &program) : program_(program) {}

    void run() {
        for (auto &[name, tile] : program_.tiles)
            for (const auto &[dimension, spread] : tile.directives.spreads)
                apply_spread(tile, dimension, spread);
        for (Ops *section : program_.sections())
            for (Op &op : *section) {
                if (auto *contract = op.as<Contract>()) apply_matmul(*contract);
                if (!op.is<Contract>() && !op.is<Copy>()) flows_.push_back(flow_of(op));
            }
        settle();
        for (Flow &flow : flows_)
            if (wants_dealing(flow)) deal_out(flow);
        for (Flow &flow : flows_) replicate_the_rest(flow);
        for (auto &[name, tile] : program_.tiles)
            for (int n = 0; !tile.shared && n < static_cast<int>(tile.extents.size()); n++)
                tile.layout.push_back(known_.at({&tile, n}));
        for (const Flow &flow : flows_) check(flow);
    }

private:
    Program &program_;
    std::map<std::pair<const Tile *, int>, AxisLayout> known_;
    std::vector<Flow> flows_;

    const AxisLayout *layout_of(const Access &access) const {
        const auto found = known_.find({access.tile, access.dimension});
        return found == known_.end() ? nullptr : &found->second;
    }

    void require(const Tile &tile, int dimension, const AxisLayout &layout, const std::string &by) {
        const auto [entry, added] = known_.emplace(std::pair{&tile, dimension}, layout);
        if (added || entry->second == layout) return;
        refuse(tile.func, "its dimension ", tile.labels[dimension], " lies in registers as ",
               entry->second.describe(), ", but ", by, " needs ", layout.describe(),
               "; make their spreads or warp grids agree, or pass a tile between them through "
               "store_in(MemoryType::GPUShared)");
    }

    // ---- What the schedule says ----

    void apply_spread(const Tile &tile, int dimension, const Spread &spread) {
        const int size = spread.lanes * spread.vector, extent = tile.extents[dimension];
        if (spread.lanes < 1 || spread.vector < 1 || spread.warps < 1 || extent % (size * spread.warps) != 0)
            refuse(tile.func, "its extent of ", extent, " does not divide among ", spread.warps, " warps of ",
                   spread.lanes, " lanes with ", spread.vector, " elements each");
        if (spread.lane_step < 1 ||
            program_.architecture->warp_size % (spread.lanes * spread.lane_step) != 0 ||
            program_.directives.warps % spread.warps != 0)
            refuse(tile.func, "its spread does not divide the ", program_.directives.warps, " warps of ",
                   program_.architecture->warp_size, " lanes");
        require(tile, dimension, layout_of(spread, extent), "its spread");
    }

    static AxisLayout layout_of(const Spread &spread, int extent) {
        const Fragment fragment{
            {spread.lane_step, spread.lanes, spread.vector}, spread.vector, 1, spread.lanes * spread.vector};
        return fragment.cover(extent, 1, 1, spread.warps);
    }

    void apply_matmul(Contract &contract) {
        lay_out_matmul(contract, program_.directives.warps);
        for (int dimension = 0; dimension < 2; dimension++)
            require(program_.tiles.at(contract.tile), dimension, contract.axes[dimension].layout,
                    contract.instruction->name);
        for (const Operand *operand : {&contract.a, &contract.b}) {
            Tile &tile = program_.tiles.at(operand->tile);
            if (tile.shared) continue;
            tile.packed = tile.type.bits() == 16;
            require(tile, 0, held_along_k(contract), contract.func);
            require(tile, 1, operand->outer, contract.func);
        }
    }

    // ---- What follows from that ----

    Flow flow_of(Op &op) const {
        Axes &axes = op.as<OverAxes>()->axes;
        const Tile *written = op.is<Store>() ? nullptr : &program_.tiles.at(op.tile());
        Flow flow{program_.func_of(op),
                  &axes,
                  {},
                  written == nullptr || written->shared,
                  {axes.size(), std::nullopt}};
        const auto add = [&](const Tile &tile, const Call *element) {
            for (size_t n = 0; n < element->args.size(); n++)
                flow.accesses.push_back({&tile, static_cast<int>(n), element->args[n]});
        };
        // The spread of a shared tile says who computes it.
        if (written != nullptr && (!written->shared || !written->directives.spreads.empty()))
            add(*written, own_element(*written, axes).as<Call>());
        for (const Expr &e : std::as_const(op).expressions())
            for (const Call *read : tile_reads(e))
                if (const Tile &tile = program_.tiles.at(tile_name(read)); !tile.shared) add(tile, read);
        return flow;
    }

    static bool is_plain(const Access &access, const Axis &axis) {
        return as_axis(access.index, {axis}) != nullptr && access.extent() == axis.extent;
    }

    // An axis and a dimension that are one and the same must lie alike.
    void follow_plain_accesses(Flow &flow, size_t n) {
        const Axis &axis = (*flow.axes)[n];
        for (const Access &access : flow.accesses)
            if (!flow.layouts[n] && is_plain(access, axis) && layout_of(access) != nullptr)
                flow.layouts[n] = *layout_of(access);
        if (const std::optional<AxisLayout> &layout = flow.layouts[n])
            for (const Access &access : flow.accesses)
                if (is_plain(access, axis)) require(*access.tile, access.dimension, *layout, flow.func);
    }

    // Other indices only suggest a layout to the side that has none: y * 16 + r gives each axis some digits
    // of the dimension, and k / 32 gives the dimension some digits of the axis.
    void follow_other_accesses(Flow &flow, size_t n) {
        const Axis &axis = (*flow.axes)[n];
        std::optional<AxisLayout> &layout = flow.layouts[n];
        for (const Access &access : flow.accesses) {
            if (!uses(access.index, axis)) continue;
            const AxisLayout *held = layout_of(access);
            const std::optional<int> slope = slope_of(access.index, axis);
            if (!layout && held != nullptr) {
                layout = held->part(std::max(std::abs(slope.value_or(1)), 1), axis.extent);
                if (layout && overlaps_others(flow, n)) layout.reset();
            } else if (layout && held == nullptr && uses_one_axis(access.index, *flow.axes)) {
                const auto *quotient = access.index.as<Div>();
                const int64_t unit = quotient != nullptr ? as_const_int(quotient->b).value_or(1) : 1;
                const std::optional<AxisLayout> part =
                    layout->part(static_cast<int>(std::max<int64_t>(unit, 1)), access.extent());
                if (part && would_be_held(access, *part, {axis.name, axis.extent, axis.label, *layout}))
                    known_[{access.tile, access.dimension}] = *part;
            }
        }
    }

    static bool uses_one_axis(const Expr &index, const Axes &axes) {
        return std::count_if(axes.begin(), axes.end(), [&](const Axis &axis) { return uses(index, axis); }) ==
               1;
    }

    static bool would_be_held(const Access &access, const AxisLayout &layout, const Axis &axis) {
        Tile row;
        row.extents = {access.extent()};
        row.layout = {layout};
        return threads_hold(row, 0, access.index, {axis});
    }

    static bool overlaps_others(const Flow &flow, size_t n) {
        const std::optional<AxisLayout> &own = flow.layouts[n];
        return std::any_of(flow.layouts.begin(), flow.layouts.end(),
                           [&](const std::optional<AxisLayout> &other) {
                               return own && other && &other != &own &&
                                      (own->lane.overlaps(other->lane) || own->warp.overlaps(other->warp));
                           });
    }

    size_t progress() const {
        size_t count = known_.size();
        for (const Flow &flow : flows_)
            for (const std::optional<AxisLayout> &layout : flow.layouts) count += layout ? 1 : 0;
        return count;
    }

    // Suggestions are taken one at a time, and only when nothing more is required.
    void settle() {
        for (size_t before = SIZE_MAX; before != progress();) {
            before = progress();
            for (Flow &flow : flows_)
                for (size_t n = 0; n < flow.layouts.size(); n++) follow_plain_accesses(flow, n);
            for (Flow &flow : flows_)
                for (size_t n = 0; n < flow.layouts.size() && before == progress(); n++)
                    follow_other_accesses(flow, n);
        }
    }

    // ---- What nothing decides ----

    // Left alone, one thread would write all of it. A small tile in registers is better held by every thread.
    static bool wants_dealing(const Flow &flow) {
        const auto is_free = [](const std::optional<AxisLayout> &layout) { return !layout; };
        const auto is_long = [](const Axis &axis) { return axis.extent > kLongestReplicatedAxis; };
        const auto ties_an_axis = [&](const Access &access) { return !is_scalar(access.index, *flow.axes); };
        int elements = 1;
        for (const Axis &axis : *flow.axes) elements *= axis.extent;
        return flow.fills_memory && std::all_of(flow.layouts.begin(), flow.layouts.end(), is_free) &&
               (elements > kMostReplicatedElements ||
                std::any_of(flow.axes->begin(), flow.axes->end(), is_long) ||
                std::none_of(flow.accesses.begin(), flow.accesses.end(), ties_an_axis));
    }

    // Lanes take runs along the first axis, and then the next axes; warps divide the last.
    void deal_out(Flow &flow) {
        int lane_step = 1;
        for (size_t n = 0; n < flow.layouts.size(); n++) {
            const int extent = (*flow.axes)[n].extent, vector = n == 0 ? std::gcd(extent, 8) : 1;
            const int lanes = std::gcd(extent / vector, program_.architecture->warp_size / lane_step);
            const int warps = n + 1 == flow.layouts.size()
                                  ? std::gcd(extent / vector / lanes, program_.directives.warps)
                                  : 1;
            flow.layouts[n] = layout_of({lanes, vector, lane_step, warps}, extent);
            lane_step *= lanes;
        }
        settle();
    }

    void replicate_the_rest(Flow &flow) {
        for (size_t n = 0; n < flow.layouts.size(); n++) {
            Axis &axis = (*flow.axes)[n];
            if (!flow.layouts[n]) {
                const auto runs_along = [&](const Access &access) { return is_plain(access, axis); };
                if (axis.extent > kLongestReplicatedAxis &&
                    std::any_of(flow.accesses.begin(), flow.accesses.end(), runs_along))
                    refuse(flow.func, "nothing deals its ", axis.extent, " elements along ", axis.label,
                           " to threads; use spread or tile_matmul, on it or on a tile that it reads");
                flow.layouts[n] = layout_of(Spread{}, axis.extent);
                settle();
            }
            axis.layout = flow.layouts[n].value_or(AxisLayout{});
        }
    }

    static void check(const Flow &flow) {
        for (size_t n = 0; n < flow.layouts.size(); n++)
            if (overlaps_others(flow, n))
                refuse(flow.func, "its dimension ", (*flow.axes)[n].label,
                       " and another are dealt to the same lanes or warps; give their spreads different lane "
                       "steps, "
                       "or pass a tile that it reads through store_in(MemoryType::GPUShared)");
        for (const Access &access : flow.accesses)
            if (!access.tile->shared &&
                !threads_hold(*access.tile, access.dimension, access.index, *flow.axes))
                refuse(flow.func, "it reads ", access.tile->func, " at ",
                       in_users_words(access.index, *flow.axes),
                       ", which is in other threads' registers; write ", access.tile->func,
                       ".store_in(MemoryType::GPUShared)");
    }
};

}  // namespace

void assign_layouts(Program &program) {
    Assigner(program).run();
    program.stage = Stage::laid_out;
}

}  // namespace halation::tile
