// Inputs are small whole numbers, so that every sum is exact in any order.
#include "tests/backend/pipelines.h"

namespace halation::tile::tests {
using namespace Halide;

namespace {

constexpr int kSize = 64;  // of a tile, each way

Func named(const std::string &name, const Expr &value) {
    Func f(name);
    f(k, y) = value;
    return f;
}

Func shared_input(Sketch &s, const std::string &name, Type type = BFloat(16), int low = -8, int high = 8) {
    return Sketch::in_shared(named(name, s.input(type, kSize, kSize, low, high)(k, y)));
}

// Of row y of `left` with row x of `right`.
Func product_of(Sketch &s, const Func &left, const Func &right) {
    const RDom r(0, kSize, "r");
    Func product("product");
    product(x, y) = 0.F;
    product(x, y) += f32(left(r, y)) * f32(right(r, x));
    return s.on_matrix_units(product);
}

void store_product(Sketch &s, const Func &left, const Func &right) {
    s.store(product_of(s, left, right), kSize, kSize);
}

// Says who computes a shared tile: 8 lanes take a row.
Func dealt(Sketch &s, const Func &f) {
    s.tiles.spread(f, k, {8, 8});
    s.tiles.spread(f, y, {s.architecture.warp_size / 8, 1, 8, 4});
    return f;
}

// ---- Rotary embeddings ----

// Channel c of the first `count` turns with the one half that many away.
Expr rotated(const Func &rows, const Expr &c, int count, const Expr &cosine, const Expr &sine) {
    return bf16(f32(rows(c, y)) * cosine +
                select(c < count / 2, -1.F, 1.F) * f32(rows((c + count / 2) % count, y)) * sine);
}

Func rotated_by_table(Sketch &s, const Func &rows) {
    const ImageParam table = s.input(Float(32), kSize, kSize, -2, 2);
    return named("rotated", rotated(rows, k, kSize, table(k % 32, y), table(32 + k % 32, y)));
}

Func global_rows(Sketch &s) { return named("rows", s.input(BFloat(16), kSize, kSize)(k, y)); }

void rope_from_global(Sketch &s) {
    store_product(s, rotated_by_table(s, global_rows(s)).compute_root(), shared_input(s, "keys"));
}

void rope_from_shared(Sketch &s) {
    store_product(s, rotated_by_table(s, shared_input(s, "rows")).compute_root(), shared_input(s, "keys"));
}

// Each thread holds both of the channels that turn together.
void rope_from_registers(Sketch &s) {
    store_product(s, rotated_by_table(s, global_rows(s).compute_root()).compute_root(),
                  shared_input(s, "keys"));
}

void rope_into_shared(Sketch &s) {
    store_product(s, dealt(s, Sketch::in_shared(rotated_by_table(s, global_rows(s)))),
                  shared_input(s, "keys"));
}

// The factors are rounded to whole numbers, so that the last bit of a sine cannot move a product.
void rope_by_angles(Sketch &s) {
    const Expr angle = f32(y) * exp(f32(k % 32) * -0.28F);
    Func turned =
        named("rotated", rotated(global_rows(s), k, kSize, round(3 * cos(angle)), round(3 * sin(angle))));
    store_product(s, turned.compute_root(), shared_input(s, "keys"));
}

// An update of only the first half of a tile.
void partial_rope(Sketch &s) {
    const Func rows = global_rows(s);
    const ImageParam table = s.input(Float(32), 32, kSize, -2, 2);
    const RDom c(0, 32, "c");
    Func turned = named("rotated", rows(k, y));
    turned(c, y) = rotated(rows, c, 32, table(c % 16, y), table(16 + c % 16, y));
    store_product(s, turned.compute_root(), shared_input(s, "keys"));
}

// ---- Quantized weights ----

Func scales(Sketch &s) { return named("scales", s.input(Float(32), 4, kSize, 1, 3)(k, y)); }

Func from_nibbles(const Func &bytes, const Func &scale, Type shifted = UInt(8)) {
    const Expr code = cast(shifted, bytes(k / 2, y)) >> cast(shifted.with_code(Type::UInt), k % 2 * 4) & 15;
    return named("weights", bf16((f32(code) - 8) * scale(k / 32, y)));
}

Func shared_bytes(Sketch &s) { return shared_input(s, "bytes", UInt(8), 0, 255); }

void q4_in_the_product(Sketch &s) {
    store_product(s, shared_input(s, "queries"), from_nibbles(shared_bytes(s), scales(s).compute_root()));
}

void q4_through_shared(Sketch &s) {
    store_product(s, shared_input(s, "queries"),
                  dealt(s, Sketch::in_shared(from_nibbles(shared_bytes(s), scales(s)))));
}

Definition q4_through_registers(Type shifted) {
    return [shifted](Sketch &s) {
        const Func bytes = named("bytes", s.input(UInt(8), kSize, kSize, 0, 255)(k, y));
        const Func unpacked = dealt(s, from_nibbles(bytes, scales(s), shifted).compute_root());
        store_product(s, shared_input(s, "queries"), Sketch::in_shared(named("staged", unpacked(k, y))));
    };
}

Definition q8_with_a_scale_for(int channels) {
    return [channels](Sketch &s) {
        const Func bytes = shared_bytes(s);
        const Expr weight = f32(cast<int8_t>(bytes(k, y))) * scales(s)(k / channels, y);
        store_product(s, shared_input(s, "queries"), named("weights", bf16(weight)));
    };
}

void bytes_with_k_widened(Sketch &s) {
    const Func product = product_of(s, shared_input(s, "queries"),
                                    named("weights", bf16(shared_input(s, "bytes", Int(8))(k, y))));
    Matmul how{s.architecture.instructions.front().name, 1, 4, 1};
    how.widen_k = 2;
    s.tiles.tile_matmul(product, how);
    s.store(product, kSize, kSize);
}

void gathered_keys(Sketch &s) {
    const ImageParam all = s.input(BFloat(16), kSize, 256), list = s.input(Int(32), kSize, 1, -10, 300);
    store_product(s, shared_input(s, "queries"),
                  Sketch::in_shared(named("keys", all(k, clamp(list(y, 0), 0, 255)))));
}

// ---- Indexers: a weighted sum over heads of the positive part of a product ----

// One token has all the rows, and each step of the loop stores the index of one block of keys.
void indexer(Sketch &s) {
    const RDom channel(0, kSize, "channel"), head(0, kSize, "head"), r(0, kSize, 0, s.steps, "r");
    const Func queries = shared_input(s, "queries"), output = s.output(Float(32), 3 * kSize, 1);
    Func keys("keys"), score("score"), index("index");
    keys(k, x, n) = s.input(BFloat(16), kSize, 3 * kSize)(k, n * kSize + x);
    score(x, y, n) = 0.F;
    score(x, y, n) += f32(queries(channel, y)) * f32(keys(channel, x, n));
    index(x, n) = 0.F;
    index(x, n) += max(score(x, head, n), 0.F) * s.input(Float(32), kSize, 1)(head, 0);
    output(r.x + kSize * r.y, 0) = index(r.x, r.y);

    for (Func stage : {keys, s.on_matrix_units(score), index}) stage.compute_at(output, r.y);
    s.copy_ahead(keys);
}

// The rows are 4 tokens of 16 heads.
void indexer_of_four_tokens(Sketch &s) {
    const RDom head(0, 16, "head");
    const Func score = product_of(s, shared_input(s, "queries"), shared_input(s, "keys"));
    Func index("index");
    index(x, y) = 0.F;
    index(x, y) += max(score(x, y * 16 + head), 0.F) * s.input(Float(32), 16, 4)(head, y);
    s.store(index.compute_root(), kSize, 4);
}

// The sum of a Func of (x, y, n) over the steps. The stages are computed in its loop.
void store_sum(Sketch &s, const Func &term, int columns, const std::vector<Func> &stages) {
    const RDom step(0, s.steps, "step");
    Func sum("sum");
    sum(x, y) = 0.F;
    sum(x, y) += term(x, y, step);
    sum.compute_root().update().reorder(x, y, step);
    for (Func stage : stages) stage.compute_at(sum, step);
    s.store(sum, columns, kSize);
}

// Where the architecture has ping-pong, the barrier after the computed operand must stay out of the turn.
void turns_with_a_computed_operand(Sketch &s) {
    const RDom r(0, kSize, "r");
    const Func left = shared_input(s, "left");
    Func right("right"), product("product");
    right(k, x, n) = s.input(BFloat(16), kSize, 3 * kSize)(k, n * kSize + x);
    product(x, y, n) = 0.F;
    product(x, y, n) += f32(left(r, y)) * f32(bf16(2 * f32(right(r, x, n))));
    store_sum(s, product, kSize, {right, s.on_matrix_units(product)});
    s.copy_ahead(right);
    s.tiles.warps = 8;
    s.tiles.take_turns = true;
}

Definition blocked_matmul_of(int steps) {
    return [steps](Sketch &s) {
        s.steps.set(steps);
        blocked_matmul(s);
    };
}

}  // namespace

// A product that is summed over blocks of k, with one operand transposed.
void blocked_matmul(Sketch &s) {
    const RDom r(0, kSize, "r");
    Func left("left"), right("right"), product("product");
    left(k, y, n) = s.input(BFloat(16), 5 * kSize, kSize)(n * kSize + k, y);
    right(x, k, n) = s.input(BFloat(16), kSize, 5 * kSize)(x, n * kSize + k);
    product(x, y, n) = 0.F;
    product(x, y, n) += f32(left(r, y, n)) * f32(right(x, r, n));
    store_sum(s, product, kSize, {left, right, s.on_matrix_units(product)});
    for (const Func &copy : {left, right}) s.copy_ahead(copy);
}

// The right operand's rows are named by a list, and found through a table of pages of 8.
void listed_rows(Sketch &s) {
    const RDom r(0, kSize, "r");
    const ImageParam rows = s.input(BFloat(16), kSize, 256), list = s.input(Int(32), 5 * kSize, 1, -10, 300),
                     table = s.input(Int(32), 32, 1, 0, 31);
    const Expr row = clamp(list(n * kSize + x, 0), 0, 255);
    Func right("right"), product("product");
    right(k, x, n) = rows(k, clamp(table(row / 8, 0), 0, 31) * 8 + row % 8);
    product(x, y, n) = 0.F;
    product(x, y, n) += f32(shared_input(s, "left")(r, y)) * f32(right(r, x, n));
    store_sum(s, product, kSize, {right, s.on_matrix_units(product)});
    s.copy_ahead(right);
}

// round(a b) b. The first four warps compute the inner product for all eight.
void chained_matmuls(Sketch &s) {
    const RDom wide(0, 2 * kSize, "wide"), narrow(0, kSize, "narrow");
    const Func left = Sketch::in_shared(named("left", s.input(BFloat(16), 2 * kSize, kSize)(k, y)));
    Func right("right"), inner("inner"), rounded("rounded"), outer("outer");
    right(x, y, n) = s.input(BFloat(16), 2 * kSize, 3 * kSize)(x, n * kSize + y);
    inner(x, y, n) = 0.F;
    inner(x, y, n) += f32(left(wide, y)) * f32(right(wide, x, n));
    rounded(x, y, n) = bf16(inner(x, y, n));
    outer(x, y, n) = 0.F;
    outer(x, y, n) += f32(rounded(narrow, y, n)) * f32(right(x, narrow, n));
    store_sum(s, outer, 2 * kSize, {right, s.on_matrix_units(inner), Sketch::in_shared(rounded), outer});

    s.copy_ahead(right);
    s.tiles.warps = 8;
    s.tiles.tile_matmul(outer, {s.architecture.newest_instruction().name, 1, 4, 2});
    for (const Func &stage : {inner, rounded}) s.tiles.only_on_warps(stage, 4);
}

namespace {

// round(a b) c. Where the warps copy asynchronously, each of b and c comes while the other is used.
Definition staggered_matmuls(int steps) {
    return [steps](Sketch &s) {
        s.steps.set(steps);
        const RDom r(0, kSize, "r");
        Func first("first"), second("second"), inner("inner"), rounded("rounded"), outer("outer");
        first(k, x, n) = s.input(BFloat(16), kSize, 3 * kSize)(k, n * kSize + x);
        second(x, k, n) = s.input(BFloat(16), kSize, 3 * kSize)(x, n * kSize + k);
        inner(x, y, n) = 0.F;
        inner(x, y, n) += f32(shared_input(s, "left")(r, y)) * f32(first(r, x, n));
        rounded(x, y, n) = bf16(inner(x, y, n));
        outer(x, y, n) = 0.F;
        outer(x, y, n) += f32(rounded(r, y, n)) * f32(second(x, r, n));
        store_sum(s, outer, kSize,
                  {first, second, s.on_matrix_units(inner), rounded, s.on_matrix_units(outer)});

        s.tiles.staggers_copies = s.architecture.has(kCachePolicies);
        s.tiles.recomputes_indices = true;
        // Only NVIDIA's results lie in registers as an operand does.
        if (!s.architecture.has(kMatrixLoads)) rounded.store_in(MemoryType::GPUShared);
        for (Func copy : {first, second})
            if (s.tiles.staggers_copies)
                copy.store_in(MemoryType::GPUShared);
            else
                s.copy_ahead(copy);
    };
}

// The right operand's rows join two inputs, and all the warps of a producer share each copy.
void joined_rows(Sketch &s) {
    const RDom r(0, kSize, "r");
    const ImageParam first = s.input(BFloat(16), kSize, 3 * kSize),
                     second = s.input(BFloat(16), kSize, 3 * kSize);
    Func right("right"), product("product");
    right(k, x, n) = select(k < 48, first(k, n * kSize + x), second(k, n * kSize + x));
    product(x, y, n) = 0.F;
    product(x, y, n) += f32(shared_input(s, "left")(r, y)) * f32(right(r, x, n));
    store_sum(s, product, kSize, {right, s.on_matrix_units(product)});
    s.copy_ahead(right);
    s.tiles.divides_gathers = true;
}

Definition panels_of(int bytes) {
    return [bytes](Sketch &s) {
        const Func right = shared_input(s, "right");
        s.tiles.cut_into_panels(right, bytes);
        store_product(s, shared_input(s, "left"), right);
    };
}

// Some warps have an element past the bound, and the others none.
void usually_small(Sketch &s) {
    const Func product = product_of(s, shared_input(s, "left"), shared_input(s, "right")).compute_root();
    Func limited("limited");
    limited(x, y) = select(abs(product(x, y)) < 650, product(x, y) * 2, 1.F);
    s.tiles.usually_true(limited);
    s.store(limited.compute_root(), kSize, kSize);
}

}  // namespace

Pipelines matmul_pipelines() {
    return {{"blocked_matmul_of_0", blocked_matmul_of(0)},
            {"blocked_matmul_of_1", blocked_matmul_of(1)},
            {"blocked_matmul_of_5", blocked_matmul_of(5)},
            {"chained_matmuls", chained_matmuls},
            {"staggered_matmuls_of_0", staggered_matmuls(0)},
            {"staggered_matmuls_of_1", staggered_matmuls(1)},
            {"staggered_matmuls_of_3", staggered_matmuls(3)},
            {"joined_rows", joined_rows},
            {"panels_of_16", panels_of(16)},
            {"panels_of_32", panels_of(32)},
            {"panels_of_64", panels_of(64)},
            {"usually_small", usually_small},
            {"rope_from_global", rope_from_global},
            {"rope_from_shared", rope_from_shared},
            {"rope_from_registers", rope_from_registers},
            {"rope_into_shared", rope_into_shared},
            {"rope_by_angles", rope_by_angles},
            {"partial_rope", partial_rope},
            {"q4_in_the_product", q4_in_the_product},
            {"q4_through_shared", q4_through_shared},
            {"q4_through_registers", q4_through_registers(UInt(8))},
            {"q4_through_registers_as_ints", q4_through_registers(Int(32))},
            {"q8_with_a_scale_for_32", q8_with_a_scale_for(32)},
            {"q8_with_a_scale_for_a_row", q8_with_a_scale_for(kSize)},
            {"bytes_with_k_widened", bytes_with_k_widened},
            {"turns_with_a_computed_operand", turns_with_a_computed_operand},
            {"gathered_keys", gathered_keys},
            {"listed_rows", listed_rows},
            {"indexer", indexer},
            {"indexer_of_four_tokens", indexer_of_four_tokens}};
}

}  // namespace halation::tile::tests
