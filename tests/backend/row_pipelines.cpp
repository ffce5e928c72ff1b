#include "tests/backend/pipelines.h"

namespace halation::tile::tests {
using namespace Halide;

namespace {

constexpr int kColumns = 128, kRows = 4;

Func rows_in_lanes(Sketch &s) {
    Func rows("rows");
    rows(x, y) = f32(s.input(BFloat(16), kColumns, kRows)(x, y));
    return s.in_lanes(rows, 2);
}

// Of the first `count` elements of row y.
Expr mean_square(Sketch &s, const Func &rows, int count) {
    const RDom r(0, count, "r");
    Func squares("squares");
    squares(y) = 0.F;
    squares(y) += rows(r, y) * rows(r, y);
    s.tolerance = 1e-6;
    return squares.compute_root()(y) / count + 1e-6F;
}

void store_rows(Sketch &s, const Expr &value, int columns = kColumns) {
    Func result("result");
    result(x, y) = value;
    s.store(result, columns, kRows);
}

void rms_norm(Sketch &s) {
    const Func rows = rows_in_lanes(s);
    store_rows(s, rows(x, y) / sqrt(mean_square(s, rows, kColumns)) * s.input(Float(32), kColumns, 1)(x, 0));
}

void rms_norm_by_estimate(Sketch &s) {
    const Func rows = rows_in_lanes(s);
    store_rows(s, rows(x, y) * fast_inverse_sqrt(mean_square(s, rows, kColumns)));
    s.tolerance = 5e-3;  // a CPU's estimate has only 8 to 12 bits
}

// The sum runs over half of a tile.
void rms_norm_of_a_prefix(Sketch &s) {
    const Func rows = rows_in_lanes(s);
    store_rows(s, select(x < 64, rows(x, y) / sqrt(mean_square(s, rows, 64)), rows(x, y)));
}

void store_of_a_prefix(Sketch &s) {
    const Func rows = rows_in_lanes(s);
    const RDom r(0, 64, 0, kRows, "r");
    Func normal("normal");
    normal(x, y) = rows(x, y) / sqrt(mean_square(s, rows, kColumns));
    s.output(Float(32), kColumns, kRows)(r.x, r.y) = normal(r.x, r.y);
}

// One dimension is read as groups, some of whose elements are in other lanes and some in other registers.
void largest_of_each_32(Sketch &s) {
    const Func rows = rows_in_lanes(s);
    const RDom r(0, 32, "r");
    Func largest("largest");
    largest(x, y) = 0.F;
    largest(x, y) = max(largest(x, y), abs(rows(x * 32 + r, y)));
    s.store(largest.compute_root(), kColumns / 32, kRows);
    store_rows(s, rows(x, y) * largest(x / 32, y));
}

void largest_along_a_third_dimension(Sketch &s) {
    const RDom r(0, 32, "r");
    Func groups("groups"), largest("largest");
    groups(k, x, y) = f32(s.input(BFloat(16), kColumns, kRows)(x * 32 + k, y));
    largest(x, y) = 0.F;
    largest(x, y) = max(largest(x, y), abs(groups(r, x, y)));
    s.tiles.spread(groups.compute_root(), k, {8, 4});
    s.tiles.spread(groups, x, {4, 1, 8});
    s.store(largest.compute_root(), kColumns / 32, kRows);
}

// Each lane holds both of the neighbours that make a byte.
void nibbles_packed(Sketch &s) {
    Func codes("codes");
    codes(x, y) = s.input(UInt(8), kColumns, kRows, 0, 15)(x, y);
    s.in_lanes(codes, 2);
    store_rows(s, codes(2 * x, y) | codes(2 * x + 1, y) << 4, kColumns / 2);
}

// The later update wins, though other threads make it.
void overlapping_stores(Sketch &s) {
    const Func rows = rows_in_lanes(s), output = s.store(rows, kColumns, kRows);
    const RDom r(0, 64, 0, kRows, "r");
    output(r.x + 9, r.y) = -rows(r.x, r.y);
}

// An integer count that does not start from 0, a minimum, and a sum under a condition.
void other_reductions(Sketch &s) {
    const Func rows = rows_in_lanes(s);
    const RDom all(0, kColumns, "all");
    RDom some(5, 100, "some");
    some.where(some % 3 != 0);
    Func count("count"), least("least"), sum("sum");
    count(x, y) = y;
    count(x, y) += select(rows(all, y) > 0, 1, 0);
    least(x, y) = 100.F;
    least(x, y) = min(least(x, y), rows(all, y));
    sum(x, y) = 0.F;
    sum(x, y) += rows(some, y);
    for (Func f : {count, least, sum}) s.store(f.compute_root(), 1, kRows);
}

// The input is shorter than the loops, so any load that slips out of its guard faults in the simulator.
void guarded_loads(Sketch &s) {
    const ImageParam three = s.input(Int(32), 3, 1, 0, 3);
    RDom r(0, 8, 0, kRows, "r");
    r.where(r.y < s.steps);
    r.where(three(r.y, 0) > 0);
    s.output(Int(32), 8 * kRows, kRows)(r.x + 8 * r.y, clamp(three(r.y, 0), 0, 3)) = r.x;
    Func chosen("chosen");
    chosen(x, y) = lazy_choice(y + 3 < s.steps, select(three(s.steps - 4, 0) > 0, f32(x), f32(y)), 0.F);
    s.store(chosen.compute_root(), 8, kRows);
}

void window_chosen_at_run_time(Sketch &s) {
    Func rows("rows");
    rows(x, y) = s.input(Float(32), 2 * kColumns, kRows)(x, y);
    store_rows(s, s.in_lanes(rows, 2)(x + select(s.steps > 2, kColumns, 0), y));
}

void row_chosen_at_each_step(Sketch &s) {
    const RDom step(0, s.steps, "step");
    Func rows("rows"), sum("sum");
    rows(x, n) = 2 * s.input(Float(32), kColumns, kRows + 1)(x, n);
    sum(x, y) = 0.F;
    sum(x, y) += rows(x, select(s.steps > 2, step + 1, step));
    s.store(s.in_lanes(sum, 2), kColumns, 1);
    sum.update().reorder(x, y, step);
    rows.compute_at(sum, step);
}

}  // namespace

// Its columns are dealt to the lanes of two warps.
void softmax(Sketch &s) {
    constexpr int kLong = 512;
    const RDom r(0, kLong, "r");
    Func logits("logits"), peak("peak"), weights("weights"), total("total");
    logits(x, y) = s.input(Float(32), kLong, kRows, 900, 1000, 0.1)(x, y);
    peak(y) = -1e30F;
    peak(y) = max(peak(y), logits(r, y));
    weights(x, y) = exp(logits(x, y) - peak(y));
    total(y) = 0.F;
    total(y) += weights(r, y);
    store_rows(s, weights(x, y) / total(y) * kLong, kLong);

    for (Func stage : {logits, peak, weights, total}) stage.compute_root();
    s.tiles.warps = 2;
    s.tiles.spread(logits, x, {s.architecture.warp_size, 4, 1, 2});
    s.tolerance = 1e-5;
}

Pipelines row_pipelines() {
    return {{"softmax", softmax},
            {"rms_norm", rms_norm},
            {"rms_norm_by_estimate", rms_norm_by_estimate},
            {"rms_norm_of_a_prefix", rms_norm_of_a_prefix},
            {"store_of_a_prefix", store_of_a_prefix},
            {"largest_of_each_32", largest_of_each_32},
            {"largest_along_a_third_dimension", largest_along_a_third_dimension},
            {"nibbles_packed", nibbles_packed},
            {"overlapping_stores", overlapping_stores},
            {"other_reductions", other_reductions},
            {"guarded_loads", guarded_loads},
            {"window_chosen_at_run_time", window_chosen_at_run_time},
            {"row_chosen_at_each_step", row_chosen_at_each_step}};
}

}  // namespace halation::tile::tests
