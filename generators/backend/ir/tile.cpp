#include "generators/backend/ir/tile.h"

#include <numeric>

#include "generators/backend/error.h"

namespace halation::tile {

int Tile::elements() const { return std::accumulate(extents.begin(), extents.end(), 1, std::multiplies<>()); }

int Tile::panel_width() const {
    return extents.size() >= 2 && row_bytes() % 16 == 0 ? std::gcd(row_bytes(), directives.widest_panel) : 0;
}

int Tile::stage_bytes() const { return (elements() * type.bytes() + 15) / 16 * 16; }

Axes Tile::axes() const {
    Axes all;
    for (size_t n = 0; n < extents.size(); n++)
        all.push_back({text("x", n), extents[n], labels[n], layout.empty() ? AxisLayout{} : layout[n]});
    return all;
}

int last_holding_warp(const Axes &axes) {
    int last = 0;
    for (const Axis &axis : axes) last += (axis.layout.warp.count - 1) * axis.layout.warp.divisor;
    return last;
}

}  // namespace halation::tile
