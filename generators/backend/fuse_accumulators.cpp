#include "generators/backend/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// tile = 0; tile += x  becomes  tile = x.
void drop_zeroing(std::vector<Op> &ops) {
    for (size_t n = 0; n + 1 < ops.size(); n++) {
        Op &next = ops[n + 1];
        const bool sums = next.kind == Kind::contract || (next.kind == Kind::reduce && !next.is_max);
        if (!sums || ops[n].kind != Kind::map || ops[n].tile != next.tile || !is_const_zero(ops[n].value))
            continue;
        next.overwrite = true;
        ops.erase(ops.begin() + static_cast<ptrdiff_t>(n));
    }
}

// product = a b; fold = rest + product  becomes  fold = rest; fold += a b, which saves a tile of registers.
bool fuse_one(Program &program, size_t index) {
    std::vector<Op> &ops = program.body;
    Op product = ops[index];
    if (product.kind != Kind::contract || !product.overwrite) return false;
    const auto uses = [&](const Op &op) { return op.reads().count(product.tile) != 0; };
    if (std::count_if(ops.begin(), ops.end(), uses) != 1) return false;
    const auto fold = std::find_if(ops.begin(), ops.end(), uses);
    const auto *sum = fold->kind == Kind::map ? fold->value.as<Add>() : nullptr;
    if (sum == nullptr) return false;
    const bool on_left = is_read_of(sum->a, product.tile);
    const Expr term = on_left ? sum->a : sum->b, rest = on_left ? sum->b : sum->a;
    const Tile &product_tile = program.tiles.at(product.tile);
    Tile &fold_tile = program.tiles.at(fold->tile);
    if (!equal(term, read_tile(product_tile, {axis_variable("x0"), axis_variable("x1")})) ||
        fold_tile.shared || fold_tile.extents != product_tile.extents)
        return false;
    fold->value = rest;
    if (fold->reads().count(product.tile) != 0) {
        fold->value = term + rest;
        return false;
    }
    fold_tile.directives.matmul = product_tile.directives.matmul;
    program.tiles.erase(product.tile);
    product.tile = fold->tile;
    product.overwrite = false;
    if (is_read_of(rest, fold->tile))
        *fold = product;
    else
        ops.insert(fold + 1, product);
    ops.erase(ops.begin() + static_cast<ptrdiff_t>(index));
    return true;
}

}  // namespace

void fuse_accumulators(Program &program) {
    for (std::vector<Op> *section : program.sections()) drop_zeroing(*section);
    for (size_t n = 0; n < program.body.size();)
        if (!fuse_one(program, n)) n++;
}

}  // namespace halation::tile
