#include "generators/backend/passes/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// tile = 0; tile += x  becomes  tile = x.
void drop_zeroing(Ops &ops) {
    for (size_t n = 0; n + 1 < ops.size(); n++) {
        const auto *first = ops[n].as<Map>();
        if (first == nullptr || !is_const_zero(first->value) || first->tile != ops[n + 1].tile()) continue;
        if (auto *contract = ops[n + 1].as<Contract>())
            contract->overwrite = true;
        else if (auto *reduce = ops[n + 1].as<Reduce>();
                 reduce != nullptr && reduce->combiner == Combiner::sum)
            reduce->overwrite = true;
        else
            continue;
        ops.erase(ops.begin() + static_cast<ptrdiff_t>(n));
    }
}

// product = a b; fold = rest + product  becomes  fold = rest; fold += a b, which saves a tile of registers.
bool fuse_one(Program &program, size_t index) {
    Ops &ops = program.body;
    const auto at = ops.begin() + static_cast<ptrdiff_t>(index);
    if (!at->is<Contract>()) return false;
    Contract product = *at->as<Contract>();
    const Tile &product_tile = program.tiles.at(product.tile);
    const auto touches = [&](const Op &op) { return &op != &*at && op.touches(product.tile); };
    if (!product.overwrite || !product_tile.per_step || std::count_if(ops.begin(), ops.end(), touches) != 1)
        return false;
    const auto user = std::find_if(ops.begin(), ops.end(), touches);
    auto *fold = user->as<Map>();
    const auto *sum = fold != nullptr ? fold->value.as<Add>() : nullptr;
    if (sum == nullptr || fold->tile == product.tile) return false;
    const Tile &fold_tile = program.tiles.at(fold->tile);
    if (fold_tile.shared || fold_tile.extents != product_tile.extents) return false;

    const Expr own = own_element(product_tile, fold->axes);
    const bool on_left = graph_equal(sum->a, own);
    const Expr rest = on_left ? sum->b : sum->a;
    const auto overwrites_operand = [&](const Op &op) { return meets(op.writes(), at->reads()); };
    if (!graph_equal(on_left ? sum->a : sum->b, own) || tiles_in(rest).count(product.tile) != 0 ||
        std::any_of(at, user + 1, overwrites_operand))
        return false;
    program.tiles.erase(product.tile);
    product.tile = fold->tile;
    product.overwrite = false;
    fold->value = rest;
    if (graph_equal(rest, own_element(fold_tile, fold->axes)))
        *user = product;
    else
        ops.insert(user + 1, product);
    ops.erase(ops.begin() + static_cast<ptrdiff_t>(index));
    return true;
}

}  // namespace

void fuse_accumulators(Program &program) {
    for (Ops *section : program.sections()) drop_zeroing(*section);
    for (size_t n = 0; n < program.body.size();)
        if (!fuse_one(program, n)) n++;
}

}  // namespace halation::tile
