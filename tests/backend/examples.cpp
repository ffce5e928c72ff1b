#include "tests/backend/examples.h"

namespace halation::tile::examples {
using namespace Halide;

namespace {

ImageParam matrix(Type type, const std::string &name) {
    ImageParam image(type, 2, name);
    image.dim(0).set_min(0).dim(1).set_min(0);
    image.set_host_alignment(16);
    return image;
}

// Writes a tile at an offset in the output, and leaves the rest alone.
void store(Func &output, const Func &tile, const Expr &first_x, const Expr &first_y, int columns, int rows) {
    const RDom r(0, columns, 0, rows, "r");
    output(Var(), Var()) = undef<float>();
    output(first_x + r.x, first_y + r.y) = tile(r.x, r.y);
}

}  // namespace

Matmul::Matmul(const std::string &architecture) : architecture(architecture) {
    const ImageParam a = matrix(BFloat(16), "a"), b = matrix(BFloat(16), "b");
    left(k, y, block) = a(block * kBlock + k, first_y + y);
    right(x, k, block) = b(tile_x * kTile + x, block * kBlock + k);
    product(x, y, block) = 0.F;
    product(x, y, block) += cast<float>(left(rk, y, block)) * cast<float>(right(x, rk, block));
    sum(x, y) = 0.F;
    sum(x, y) += product(x, y, rb);
    store(c, sum, tile_x * kTile, first_y, kTile, kTile);

    sum.compute_root().update().reorder(x, y, rb);
    product.compute_at(sum, rb);
    tiles.warps = 4;
    const Instruction &newest = Architecture::named(architecture).instructions.back();
    tiles.tile_matmul(product, newest.asynchronous ? tile::Matmul{newest.name, 1, 4, 1}
                                                   : tile::Matmul{newest.name, 1, 2, 2});
    for (Func copy : {left, right}) {
        copy.compute_at(sum, rb).store_in(MemoryType::GPUShared);
        if (newest.asynchronous)
            copy.ring_buffer(2).async();
        else if (architecture == "sm_80")
            copy.ring_buffer(3);
        else
            tiles.copy_with(copy, CopyEngine::registers);
    }
}

Chain::Chain() {
    const ImageParam a = matrix(BFloat(16), "a"), b = matrix(BFloat(16), "b");
    const Var x("x"), y("y"), block("block");
    const RDom wide(0, 2 * kTile, "wide"), narrow(0, kTile, "narrow"), rb(0, Param<int>("blocks"), "rb");
    Func left("left"), right("right"), inner("inner"), rounded("rounded"), outer("outer"), sum("sum");
    left(x, y) = a(x, y);
    right(x, y, block) = b(x, block * kTile + y);
    inner(x, y, block) = 0.F;
    inner(x, y, block) += cast<float>(left(wide, y)) * cast<float>(right(wide, x, block));
    rounded(x, y, block) = cast(BFloat(16), inner(x, y, block));
    outer(x, y, block) = 0.F;
    outer(x, y, block) += cast<float>(rounded(narrow, y, block)) * cast<float>(right(x, narrow, block));
    sum(x, y) = 0.F;
    sum(x, y) += outer(x, y, rb);
    store(c, sum, 0, 0, 2 * kTile, kTile);

    sum.compute_root().update().reorder(x, y, rb);
    for (Func stage : {right, inner, rounded, outer}) stage.compute_at(sum, rb);
    for (Func shared : {left.compute_root(), right.ring_buffer(2).async(), rounded})
        shared.store_in(MemoryType::GPUShared);
    tiles.warps = 8;
    tiles.tile_matmul(inner, {"wgmma", 1, 4, 1});
    tiles.tile_matmul(outer, {"wgmma", 1, 4, 2});
    for (const Func &stage : {inner, rounded}) tiles.only_on_warps(stage, 4);
}

Softmax::Softmax(const std::string &architecture) : architecture(architecture) {
    const ImageParam a = matrix(Float(32), "a");
    const RDom r(0, kSoftmaxColumns, "r");
    Func shares("shares");
    logits(x, y) = a(x, first_y + y);
    peak(y) = -1e30F;
    peak(y) = max(peak(y), logits(r, y));
    weights(x, y) = exp(logits(x, y) - peak(y));
    total(y) = 0.F;
    total(y) += weights(r, y);
    shares(x, y) = weights(x, y) / total(y);
    store(c, shares, 0, first_y, kSoftmaxColumns, kSoftmaxRows);

    for (Func stage : {logits, peak, weights, total}) stage.compute_root();
    tiles.warps = 2;
    tiles.spread(logits, x, {Architecture::named(architecture).warp_size, 4, 1, 2});
}

}  // namespace halation::tile::examples
