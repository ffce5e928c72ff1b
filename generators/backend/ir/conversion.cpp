#include "generators/backend/ir/conversion.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

std::optional<Conversion> as_part(const Call *call, const Axes &axes) {
    const bool is_nibble = as_nibble(call) != nullptr;
    const Call *read = as_tile_read(is_nibble ? call->args[0] : Expr(call));
    if (read == nullptr || read->args.size() != 2) return std::nullopt;
    Conversion part{read, read->args, is_nibble ? 4 : read->type.bits()};
    if (is_nibble) {
        const auto *half = read->args[0].as<Div>();
        if (half == nullptr || !is_const(half->b, 2) || !equal(call->args[1], half->a % 2))
            return std::nullopt;
        part.at[0] = half->a;
    }
    if (as_axis(part.at[0], axes) == nullptr || as_axis(part.at[1], axes) == nullptr) return std::nullopt;
    return part;
}

}  // namespace

const Call *as_nibble(const Expr &e) {
    const auto *call = e.as<Call>();
    return call != nullptr && call->name == "nibble_of" ? call : nullptr;
}

bool is_native_conversion(const Call *call) {
    return call->name == "from_e4m3" || call->name == "from_e4m3fnuz" || call->name == "from_e2m1";
}

std::optional<Conversion> as_conversion(const Expr &e, const Axes &axes, const Program &program) {
    for (const Call *call : calls_in(e)) {
        std::optional<Conversion> part = as_part(call, axes);
        if (!part) continue;
        const std::string name = tile_name(part->read);
        const Expr rest = rewritten(e, [&](const Expr &node) {
            const Call *read = as_tile_read(node);
            const bool is_beside =
                read != nullptr && tile_name(read) != name && program.tiles.at(tile_name(read)).shared;
            return is_beside || graph_equal(node, call) ? make_zero(node.type()) : node;
        });
        if (is_scalar(rest, axes) && (part->bits != 4 || part->tile(program).inner == 0)) return part;
        break;
    }
    return std::nullopt;
}

}  // namespace halation::tile
