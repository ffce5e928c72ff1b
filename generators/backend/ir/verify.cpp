// The rules of the IR. A user's mistake is refused by a pass, so a program that breaks one shows a bug here.
#include "generators/backend/ir/program.h"
#include "generators/backend/ir/registers.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

template <class... Parts>
void require(bool holds, const Parts &...otherwise) {
    if (!holds) throw std::logic_error(text(otherwise...));
}

class Verifier {
public:
    explicit Verifier(const Program &program) : program_(program) {}

    void run() {
        for (const auto &[name, tile] : program_.tiles) check_tile(name, tile);
        const bool pipelined = reached(Stage::pipelined);
        for (const Ops *unused : pipelined ? std::vector{&program_.before, &program_.body, &program_.after}
                                           : std::vector{&program_.producer, &program_.consumer})
            require(unused->empty(), "operations are left in a list that the stage does not use");
        require(program_.steps.defined() || program_.body.empty(), "there is a body and no loop");
        for (const Ops *ops : {&program_.before, &program_.consumer}) check(*ops, false);
        check_loop(program_.body);
        for (const Ops *ops : {&program_.after, &program_.producer}) check(*ops, false);
        for (const auto &[name, tile] : program_.tiles)
            require(!pipelined || (awaited_.count(name) == released_.count(name) &&
                                   (awaited_.count(name) == 0 || tile.from_producer)),
                    name, " is not both awaited and released, or has no producer");
        if (reached(Stage::placed)) check_placement();
    }

private:
    const Program &program_;
    Names written_, awaited_, released_;  // on some path so far

    bool reached(Stage stage) const { return program_.stage >= stage; }

    const Tile &tile_named(const std::string &name) const {
        require(program_.tiles.count(name) != 0, "no tile is named '", name, "'");
        return program_.tiles.at(name);
    }

    void check_layouts(const Axes &axes, const std::string &owner) const {
        for (size_t n = 0; n < axes.size(); n++) {
            const AxisLayout &layout = axes[n].layout;
            require(layout.covers(axes[n].extent), owner, ": the layout ", layout.describe(),
                    " does not cover ", axes[n].extent, " elements");
            require(program_.architecture->warp_size % (layout.lane.divisor * layout.lane.count) == 0 &&
                        program_.directives.warps % (layout.warp.divisor * layout.warp.count) == 0,
                    owner, ": the layout ", layout.describe(), " does not fit the CTA");
            for (size_t earlier = 0; earlier < n; earlier++)
                require(!layout.lane.overlaps(axes[earlier].layout.lane) &&
                            !layout.warp.overlaps(axes[earlier].layout.warp),
                        owner, ": two axes are on the same threads");
        }
    }

    void check_tile(const std::string &name, const Tile &tile) const {
        require(name == tile.name && !tile.func.empty() && tile.labels.size() == tile.extents.size(), name,
                " is not fully named");
        require(tile.shared || (tile.depth == 1 && !tile.from_producer), name, " has a ring in registers");
        require(!tile.packed || (tile.type.bits() == 16 && tile.extents.size() == 2), name,
                " cannot be packed");
        if (tile.shared || !reached(Stage::laid_out)) return;
        require(tile.layout.size() == tile.extents.size(), name, " lacks a layout");
        check_layouts(tile.axes(), name);
    }

    void forget_step() {
        for (const auto &[name, tile] : program_.tiles)
            if (tile.per_step && !tile.shared) written_.erase(name);
    }

    void check_loop(const Ops &body) {
        forget_step();
        check(body, true);
        forget_step();
    }

    void check(const Ops &ops, bool in_loop) {
        for (const Op &op : ops) {
            const std::string owner = text(op.name(), " ", op.tile());
            if (op.is<OnTile>()) check_written_tile(op, owner);
            if (reached(Stage::laid_out) && !op.is<Transfer>() && !op.is<Contract>())
                check_layouts(op.axes(), owner);
            if (const auto *contract = op.as<Contract>()) check_operands(*contract);
            if (const auto *nest = op.as<Nest>()) {
                op.is<Loop>() ? check_loop(nest->body) : check(nest->body, in_loop);
                check(nest->otherwise, in_loop);
            } else {
                for (const std::string &name : op.reads())
                    require(written_.count(name) != 0, owner, " reads ", name, " before anything writes it");
                written_.merge(op.writes());
            }
            for (const Expr &e : op.expressions()) check_expression(e, op, owner, in_loop);
            if (const auto *await = op.as<Await>()) written_.insert(*awaited_.insert(await->tile).first);
            if (const auto *release = op.as<Release>()) released_.insert(release->tile);
        }
    }

    void check_written_tile(const Op &op, const std::string &owner) const {
        const Tile &tile = tile_named(op.tile());
        // What a publish runs over is its source.
        const Tile &shaped = op.is<Publish>() ? tile_named(op.as<Publish>()->source) : tile;
        const Axes &axes = op.axes();
        const bool reduces = op.is<Reduction>() || op.is<Contract>();
        require(axes.size() == shaped.extents.size() + (reduces ? 1 : 0), owner, " has ", axes.size(),
                " axes");
        for (size_t n = 0; n < shaped.extents.size(); n++)
            require((op.is<Transfer>() ? axes[n].extent <= shaped.extents[n]
                                       : axes[n].extent == shaped.extents[n]) &&
                        (shaped.layout.empty() || axes[n].layout == shaped.layout[n]),
                    owner, ": axis ", n, " is not its tile's dimension");
        require(!op.is<Transfer>() || tile.shared, owner, " is to registers");
        require(!reduces || !shaped.shared || !reached(Stage::operands_staged), owner,
                " is in shared memory");
        if (const auto *map = op.as<Map>())
            require(map->value.type() == tile.type && reads_only_own_element(map->value, tile, axes), owner,
                    " has another type than its tile, or reads other elements of it");
        if (const auto *reduce = op.as<Reduce>())
            require(reduce->term.type() == tile.type, owner, " has another type than its tile");
    }

    void check_operands(const Contract &contract) const {
        require(contract.instruction != nullptr, contract.tile, " has no instruction");
        if (!reached(Stage::operands_staged)) return;
        for (const Operand *operand : {&contract.a, &contract.b})
            require(tile_named(operand->tile).extents.size() == 2 &&
                        tiles_in(operand->value).count(operand->tile) != 0,
                    "an operand of ", contract.tile, " is not one tile's element");
    }

    void check_expression(const Expr &e, const Op &op, const std::string &owner, bool in_loop) const {
        require(e.defined(), owner, " lacks an expression");
        require(in_loop || op.step.defined() || !expr_uses_var(e, "step"), owner,
                " uses the step outside the loop");
        for (size_t n = 0; n <= op.axes().size(); n++) {
            const Axis axis{text("x", n)};
            require(as_axis(variable(axis.name), op.axes()) != nullptr || !uses(e, axis), owner, " uses ",
                    axis.name, ", which is not one of its axes");
        }
        for (const Call *read : tile_reads(e)) {
            const Tile &tile = tile_named(tile_name(read));
            require(read->type == tile.type && read->args.size() == tile.extents.size(), owner, " reads ",
                    tile.name, " with another type or rank");
            // An operand has layouts of its own.
            for (size_t n = 0; n < tile.layout.size() && !op.is<Contract>(); n++)
                require(threads_hold(tile, n, read->args[n], op.axes()), owner, " reads elements of ",
                        tile.name, " that other threads hold");
        }
    }

    void check_placement() const {
        std::map<int, int> ends;  // by start
        for (const auto &[name, tile] : program_.tiles) {
            if (!tile.shared || !tile.host.empty()) continue;
            require(tile.offset % std::max(16, 8 * tile.panel_width()) == 0, name, " is misaligned");
            require(ends.emplace(tile.offset, tile.offset + tile.stage_bytes() * tile.depth).second &&
                        (!tile.from_producer ||
                         ends.emplace(tile.barriers, tile.barriers + 16 * tile.depth).second),
                    name, " overlaps another tile");
        }
        int free = 0;
        for (const auto &[start, end] : ends) {
            require(start >= free && end <= program_.shared_bytes, "shared memory is given out twice at ",
                    start);
            free = end;
        }
    }
};

}  // namespace

void verify(const Program &program) { Verifier(program).run(); }

}  // namespace halation::tile
