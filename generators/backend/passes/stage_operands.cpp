// A matrix instruction reads an operand straight from a tile if the factor is a conversion of that tile's own
// element. Any other factor, such as one whose codes lie between their scales, is first computed into a tile
// of its own: in registers, or in shared memory for an instruction that takes it only from there.
#include "generators/backend/ir/conversion.h"
#include "generators/backend/passes/passes.h"
#include "generators/backend/passes/read_stage.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

class Stager {
public:
    Stager(const Contract &contract, Operand &operand, Program &program)
        : contract_(contract),
          operand_(operand),
          program_(program),
          outer_(contract.axes[operand.is_b ? 1 - contract.how.m_dimension : contract.how.m_dimension]),
          k_(contract.axes[2]) {}

    // Fills in the operand if it can be read where it lies.
    bool read_in_place() {
        const std::optional<Conversion> conversion = as_conversion(operand_.value, contract_.axes, program_);
        if (!conversion) return false;
        const Tile &tile = conversion->tile(program_);
        const int k_dimension = as_axis(conversion->at[0], {k_}) != nullptr ? 0 : 1;
        for (const auto &[dimension, axis] : {std::pair{k_dimension, &k_}, {1 - k_dimension, &outer_}})
            if (as_axis(conversion->at[dimension], {*axis}) == nullptr ||
                (conversion->extent(program_, dimension) != axis->extent && !may_pad(tile, dimension)))
                return false;
        if (!can_read(tile, k_dimension, as_tile_read(operand_.value) == nullptr) ||
            (conversion->bits == 4 && !loads_nibbles(k_dimension)))
            return false;
        operand_.tile = tile.name;
        operand_.k_dimension = k_dimension;
        return true;
    }

    // Returns the map that fills the new tile.
    Map stage(bool in_loop) {
        const Axes axes{{"x0", k_.extent, k_.label}, {"x1", outer_.extent, outer_.label}};
        Tile &tile = program_.add_tile(program_.tiles.at(contract_.tile), "_operand", axes);
        tile.func = contract_.func;
        tile.type = operand_.value.type();
        tile.per_step = in_loop;
        tile.shared =
            contract_.instruction->asynchronous && (operand_.is_b || contract_.instruction->takes_e4m3());
        if (tile.shared && tile.panel_width() != 128)
            refuse(tile.func, contract_.instruction->name, " reads rows of a multiple of 128 bytes, but ",
                   k_.label, " has ", k_.extent, " elements; pad it with zeros");
        const Expr value =
            with_axes_renamed(operand_.value, {{k_.name, variable("x0")}, {outer_.name, variable("x1")}});
        operand_.tile = tile.name;
        operand_.value = read_tile(tile, {variable(k_.name), variable(outer_.name)});
        return {{{axes}, tile.name}, value};
    }

private:
    const Contract &contract_;
    Operand &operand_;
    Program &program_;
    const Axis &outer_, &k_;

    // A descriptor can leave the end of each row out.
    bool may_pad(const Tile &tile, int dimension) const {
        return contract_.instruction->asynchronous && tile.shared && dimension == tile.inner;
    }

    // ldmatrix takes them in fours. Without it, a lane must have whole bytes of them.
    bool loads_nibbles(int k_dimension) const {
        const Matmul &how = contract_.how;
        const int interleave = k_dimension == 0 ? how.interleave_k
                               : operand_.is_b  ? how.interleave_n
                                                : how.interleave_m;
        if (program_.architecture->has(kMatrixLoads)) return interleave == 4 && how.widen_k == 1;
        return k_dimension == 0 ? interleave == 1 : interleave > 1;
    }

    bool can_read(const Tile &tile, int k_dimension, bool converts) const {
        const bool asynchronous = contract_.instruction->asynchronous;
        if (contract_.instruction->takes_e4m3() &&
            (tile.shared ? converts || k_dimension != tile.inner : asynchronous))
            return false;
        if (!tile.shared) return !converts && k_dimension == 0 && !(asynchronous && operand_.is_b);
        if (!asynchronous) return tile.panel_width() > 0 && (tile.type.bits() == 8 || tile.type.bits() == 16);
        // It can transpose only its second operand, and each warpgroup's part must start a panel of 64
        // columns.
        const int groups = contract_.how.warps_n;
        const bool can_transpose = operand_.is_b && (groups <= 1 || outer_.extent / groups % 64 == 0);
        return !converts && (k_dimension == tile.inner ? tile.panel_width() > 0
                                                       : can_transpose && tile.panel_width() == 128);
    }
};

}  // namespace

void stage_operands(Program &program) {
    for (Ops *section : program.sections()) {
        Ops staged;
        for (Op &op : *section) {
            if (auto *contract = op.as<Contract>())
                for (Operand *operand : {&contract->a, &contract->b})
                    if (Stager stager(*contract, *operand, program); !stager.read_in_place())
                        staged.emplace_back(stager.stage(section == &program.body));
            staged.push_back(op);
        }
        *section = staged;
    }
    program.stage = Stage::operands_staged;
}

}  // namespace halation::tile
