#include "generators/backend/ir/registers.h"

#include <numeric>

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// The index at each combination of the axes' coordinates, or nothing if it depends on more than those.
std::optional<std::vector<int>> tabulate(const Expr &index, const Axes &axes) {
    int combinations = 1;
    for (const Axis &axis : axes) combinations *= axis.extent;
    const Expr compact = with_lets(index);
    std::vector<int> values;
    for (int n = 0; n < combinations; n++) {
        std::map<std::string, Expr> coordinates;
        int rest = n;
        for (const Axis &axis : axes) {
            coordinates[axis.name] = rest % axis.extent;
            rest /= axis.extent;
        }
        const std::optional<int64_t> value = as_const_int(simplify(substitute(coordinates, compact)));
        if (!value) return std::nullopt;
        values.push_back(static_cast<int>(*value));
    }
    return values;
}

// Where tabulate put what a thread has in one combination of the axes' registers.
int position_of(const Axes &axes, int combination, int lane, int warp) {
    int position = 0, pitch = 1;
    for (const Axis &axis : axes) {
        const AxisLayout &layout = axis.layout;
        position += pitch * (layout.lane.of(lane) + layout.warp.of(warp) +
                             layout.offset(combination % layout.registers()));
        combination /= layout.registers();
        pitch *= axis.extent;
    }
    return position;
}

}  // namespace

bool lies_alike(const Tile &tile, size_t dimension, const Expr &index, const Axes &axes) {
    const Axis *axis = as_axis(index, axes);
    return axis != nullptr && axis->layout == tile.layout.at(dimension);
}

std::optional<RegisterTable> find_registers(const Tile &tile, size_t dimension, const Expr &index,
                                            const Axes &axes) {
    const AxisLayout &held = tile.layout.at(dimension);
    RegisterTable table;
    Axes used;
    // Beyond these many lanes and warps, the layouts repeat.
    int combinations = 1, lanes = held.lane.divisor * held.lane.count,
        warps = held.warp.divisor * held.warp.count;
    for (const Axis &axis : axes) {
        if (!uses(index, axis)) continue;
        used.push_back(axis);
        table.axes.push_back(axis.name);
        combinations *= axis.layout.registers();
        lanes = std::lcm(lanes, axis.layout.lane.divisor * axis.layout.lane.count);
        warps = std::lcm(warps, axis.layout.warp.divisor * axis.layout.warp.count);
    }
    const std::optional<std::vector<int>> values = tabulate(index, used);
    if (!values) return std::nullopt;

    std::map<int, int> register_at;
    for (int reg = 0; reg < held.registers(); reg++) register_at[held.offset(reg)] = reg;
    for (int combination = 0; combination < combinations; combination++) {
        std::optional<int> agreed;
        for (int thread = 0; thread < lanes * warps; thread++) {
            const int lane = thread % lanes, warp = thread / lanes;
            const int wanted = (*values)[position_of(used, combination, lane, warp)];
            if (wanted < 0 || wanted >= tile.extents[dimension]) continue;
            const auto found = register_at.find(wanted - held.lane.of(lane) - held.warp.of(warp));
            if (found == register_at.end() || agreed.value_or(found->second) != found->second)
                return std::nullopt;
            agreed = found->second;
        }
        table.registers.push_back(agreed.value_or(0));
    }
    return table;
}

bool threads_hold(const Tile &tile, size_t dimension, const Expr &index, const Axes &axes) {
    return lies_alike(tile, dimension, index, axes) || tile.layout.at(dimension).is_whole() ||
           find_registers(tile, dimension, index, axes);
}

}  // namespace halation::tile
