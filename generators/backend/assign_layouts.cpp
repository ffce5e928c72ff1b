// Layouts come from tile_matmul and spread, and flow along elementwise operations. Nothing is searched
// for, and no data moves between threads to mend a mismatch: that is refused.
#include "generators/backend/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// Beyond this, a dimension that every thread would hold whole is surely a mistake.
constexpr int kLongestReplicatedAxis = 64;

class Assigner {
public:
    explicit Assigner(Program &program) : program_(program) {}

    void run() {
        for (auto &[name, tile] : program_.tiles)
            for (const auto &[dimension, spread] : tile.directives.spreads)
                apply_spread(tile, dimension, spread);
        each_op([&](Op &op) {
            if (op.kind == Kind::contract) apply_matmul(op);
        });
        for (size_t known = 0; known != known_.size();) {
            known = known_.size();
            each_op([&](Op &op) { propagate(op, false); });
        }
        each_op([&](Op &op) { propagate(op, true); });
        for (auto &[name, tile] : program_.tiles)
            for (int n = 0; !tile.shared && n < static_cast<int>(tile.extents.size()); n++)
                tile.layout.push_back(known_.at({name, n}));
    }

private:
    using Dimension = std::pair<std::string, int>;
    Program &program_;
    std::map<Dimension, AxisLayout> known_;

    void each_op(const std::function<void(Op &)> &visit) {
        for (std::vector<Op> *section : program_.sections())
            for (Op &op : *section) visit(op);
    }

    void require(const Dimension &dimension, const AxisLayout &layout, const std::string &by) {
        const auto [entry, added] = known_.emplace(dimension, layout);
        if (added || entry->second == layout) return;
        refuse(dimension.first, "its dimension ", dimension.second, " lies in registers as ",
               entry->second.describe(), ", but ", by, " needs ", layout.describe(),
               "; make the warp grids agree, or pass a tile through store_in(MemoryType::GPUShared)");
    }

    void apply_spread(const Tile &tile, int dimension, const Spread &spread) {
        const int size = spread.lanes * spread.vector, extent = tile.extents[dimension];
        if (size < 1 || spread.warps < 1 || extent % (size * spread.warps) != 0)
            refuse(tile.name, "its extent of ", extent, " does not divide among ", spread.warps, " warps of ",
                   spread.lanes, " lanes with ", spread.vector, " elements each");
        if (spread.lane_step < 1 ||
            program_.architecture->warp_size % (spread.lanes * spread.lane_step) != 0 ||
            program_.directives.warps % spread.warps != 0)
            refuse(tile.name, "its spread does not divide the ", program_.directives.warps, " warps of ",
                   program_.architecture->warp_size, " lanes");
        const Fragment fragment{{spread.lane_step, spread.lanes, spread.vector}, spread.vector, 1, size};
        require({tile.name, dimension}, fragment.cover(extent, 1, 1, spread.warps), "its spread");
    }

    static void check_divides(const Op &op, const char *side, int extent, int warps, int size,
                              const Fragment &fragment, int interleave) {
        const int unit = std::max(size, fragment.size * interleave);
        if (interleave < 1 || extent % (warps * unit) != 0)
            refuse(op.tile, "its ", side, " extent of ", extent, " does not divide into ", warps,
                   " warps times whole tiles of ", unit, " for ", op.instruction->name);
    }

    void apply_matmul(Op &op) {
        const Matmul how = program_.tiles.at(op.tile).directives.matmul.value_or(Matmul{});
        op.instruction = program_.architecture->instruction(how.instruction);
        if (op.instruction == nullptr)
            refuse(op.tile, program_.architecture->name, " has no instruction ", how.instruction);
        if (how.warps_m < 1 || how.warps_n < 1 || how.repeats < 1 ||
            program_.directives.warps % (how.warps_m * how.repeats * how.warps_n) != 0)
            refuse(op.tile, "its grid of ", how.warps_m, " x ", how.warps_n,
                   " warps does not divide the block's ", program_.directives.warps);
        const Instruction &instruction = *op.instruction;
        Axis &m = op.axes[how.m_dimension], &n = op.axes[1 - how.m_dimension], &k = op.axes[2];
        check_divides(op, "m", m.extent, how.warps_m, instruction.m, instruction.result_m, how.interleave_m);
        check_divides(op, "n", n.extent, how.warps_n, instruction.n, instruction.result_n, how.interleave_n);
        const Fragment along_k = instruction.operand_k.widened(std::max(how.widen_k, 1));
        check_divides(op, "k", k.extent, 1, instruction.k, along_k, how.interleave_k);
        const auto along_m = [&](const Fragment &f) {
            return f.cover(m.extent, how.interleave_m, 1, how.warps_m);
        };
        const auto along_n = [&](const Fragment &f) {
            return f.cover(n.extent, how.interleave_n, how.warps_m * how.repeats, how.warps_n);
        };
        m.layout = along_m(instruction.result_m);
        n.layout = along_n(instruction.result_n);
        op.a.outer = along_m(instruction.operand_outer);
        op.b.outer = along_n(instruction.operand_outer);
        op.b.is_b = true;
        op.a.k = op.b.k = k.layout = along_k.cover(k.extent, how.interleave_k, 1, 1);
        if (how.k_in_halves) {
            if (instruction.operand_k.lane.count != 1 || how.interleave_k * how.widen_k != 1)
                refuse(op.tile, "k_in_halves is for WMMA, with no interleave or widening of k");
            // The lower half's k come first.
            op.a.k = op.b.k = k.layout = Fragment{{}, 8, 1, 8}.cover(k.extent, 2, 1, 1);
            op.a.k_in_halves = op.b.k_in_halves = true;
        }
        for (int dimension = 0; dimension < 2; dimension++)
            require({op.tile, dimension}, op.axes[dimension].layout, instruction.name);
        for (const Operand *operand : {&op.a, &op.b}) {
            Tile &tile = program_.tiles.at(operand->tile);
            if (tile.shared) continue;
            if (as_tile_read(operand->value) == nullptr || operand->k_dimension != 0)
                refuse(tile.name,
                       "an operand in registers must be 16-bit, and summed along its first dimension");
            tile.packed = true;
            require({tile.name, 0},
                    how.k_in_halves ? instruction.result_m.cover(k.extent, 1, 1, 1) : operand->k, op.tile);
            require({tile.name, 1}, operand->outer, op.tile);
        }
        if (instruction.asynchronous) check_warpgroup_matmul(op, how);
    }

    void check_warpgroup_matmul(const Op &op, const Matmul &how) const {
        const int columns = op.axes[0].extent / how.warps_n;
        if (how.m_dimension != 1 || how.warps_m % 4 != 0 || op.axes[1].extent != 16 * how.warps_m ||
            columns > 256 || how.interleave_m * how.interleave_n * how.interleave_k * how.widen_k != 1)
            refuse(op.tile,
                   "wgmma needs 64 rows and at most 256 columns for each 4 warps, and no interleave; it has ",
                   op.axes[1].extent, " rows for ", how.warps_m, " warps, and ", columns, " columns");
        for (const Operand *operand : {&op.a, &op.b}) {
            const Tile &tile = program_.tiles.at(operand->tile);
            if (!tile.shared && operand == &op.a) continue;
            if (!tile.shared || as_tile_read(operand->value) == nullptr || tile.panel_width() != 128)
                refuse(tile.name,
                       "wgmma reads it unconverted from shared memory, in rows of a multiple of 128 bytes");
            if (operand->k_dimension != tile.inner && (operand == &op.a || columns % 64 != 0))
                refuse(tile.name, "wgmma can transpose only its second operand, 64 columns at a time");
        }
    }

    // The dimensions of register tiles that run along each of the operation's axes.
    std::map<std::string, std::vector<Dimension>> dimensions_along(const Op &op) const {
        std::map<std::string, std::vector<Dimension>> along;
        const auto written = program_.tiles.find(op.tile);
        // The spread of a shared tile says who computes it.
        if (op.kind != Kind::store &&
            (!written->second.shared || !written->second.directives.spreads.empty()))
            for (int n = 0; n < static_cast<int>(written->second.extents.size()); n++)
                along[op.axes[n].name].emplace_back(op.tile, n);
        std::vector<Expr> expressions = op.at;
        expressions.insert(expressions.end(), {op.value, op.where});
        for (const Expr &e : expressions)
            for (const Call *read : tile_reads(e))
                for (int n = 0; n < static_cast<int>(read->args.size()); n++)
                    if (!program_.tiles.at(tile_name(read)).shared)
                        along[read->args[n].as<Variable>()->name].emplace_back(tile_name(read), n);
        return along;
    }

    void propagate(Op &op, bool finish) {
        if (op.kind == Kind::copy || op.kind == Kind::contract) return;
        auto along = dimensions_along(op);
        for (Axis &axis : op.axes) {
            const std::vector<Dimension> &dimensions = along[axis.name];
            const auto first =
                std::find_if(dimensions.begin(), dimensions.end(),
                             [&](const Dimension &dimension) { return known_.count(dimension) != 0; });
            if (first != dimensions.end()) {
                axis.layout = known_.at(*first);
            } else if (!finish) {
                continue;
            } else if (axis.extent > kLongestReplicatedAxis) {
                refuse(op.tile, "nothing deals its ", axis.extent,
                       " elements to threads; use spread or tile_matmul");
            } else {
                axis.layout.repeat(axis.extent, 1);
            }
            for (const Dimension &dimension : dimensions) require(dimension, axis.layout, op.tile);
        }
        if (finish) check_independent(op);
    }

    static void check_independent(const Op &op) {
        const auto overlap = [](const Digit &a, const Digit &b) {
            return a.count > 1 && b.count > 1 && a.divisor < b.divisor * b.count &&
                   b.divisor < a.divisor * a.count;
        };
        for (size_t n = 0; n < op.axes.size(); n++)
            for (size_t earlier = 0; earlier < n; earlier++) {
                const AxisLayout &a = op.axes[n].layout, &b = op.axes[earlier].layout;
                if (overlap(a.lane, b.lane) || overlap(a.warp, b.warp))
                    refuse(op.tile, "two of its dimensions are dealt to the same lanes or warps");
            }
    }
};

}  // namespace

void assign_layouts(Program &program) { Assigner(program).run(); }

}  // namespace halation::tile
