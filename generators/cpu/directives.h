// What a CPU schedule says beyond Halide's own directives.
#pragma once
#include <functional>

#include "generators/algorithm/normalize.h"

namespace halation::cpu {
using namespace algorithm;

// 2^x for x <= 0, exactly 1 at 0 and exactly 0 below -127. The relative error is 1e-4 at degree 3, 3e-6
// at degree 4 and 1e-7 at degree 5.
std::function<Expr(Expr)> polynomial_exp2(int degree);

// The same f32, but a NaN keeps only its top bits, so that rounding it to bf16 leaves a NaN.
Expr with_short_nan(const Expr &x);

// The same value, if whatever `e` divides by a run-time integer is not negative. No target here divides
// vectors of integers, but a double's reciprocal is exact enough.
Expr by_reciprocals(const Expr &e);
// The same for one divisor alone.
Expr by_reciprocal_of(const Expr &divisor, const Expr &e);

// Throws, naming the Func, unless `size` is a positive multiple of `unit`.
void require_multiple(const std::string &func, const std::string &what, int size, int unit);

// Not above n, and at least 1.
int largest_power_of_two(int n);

// Stops the innermost reduction of f's update after `extent` steps. For a tile's padding, which adds
// nothing or is not stored.
void shorten(const Func &f, const Expr &extent);

// Replaces each call that `consumer` makes to the Func or image `producer` with change(its arguments).
void redirect(const Func &consumer, const std::string &producer,
              const std::function<Expr(const std::vector<Expr> &)> &change);

// Stores `producer` for `consumer` with neighbours in one dimension side by side, as dot product
// instructions want them. For the first, the returned Func is f(pair, x, ...) = producer(2 * x + pair, ...).
Func store_in_pairs(const Func &producer, const Func &consumer, const Var &pair, int dimension = 0);

// For a dense vector of bf16 loads, widened. Where `odd` is false it becomes the even elements of those that
// start there, and else the odd ones of those that end there. So no lane has to move.
Expr every_other(const Expr &load, const Expr &odd);
constexpr const char *kEveryOtherMarker = "every_other";

// Schedules scores whose update, after an rfactor, adds up the lanes of a vector for each key j.
void add_lanes_of_scores(Func scores, const Halide::RVar &lane, int lanes);

// Folds the first block only.
void take_one_block(const OnlineSoftmax &softmax);

// Schedules a merge whose tiling.key_block is kAllTerms, so that its `count` terms are one block and no
// storage grows with them.
constexpr int kAllTerms = 1 << 30;
void fold_all_terms(OnlineSoftmax &softmax, const Expr &count, int lanes);

// A loop of this name is compiled once for each specialization of the Funcs that are computed in it. So their
// values stay in registers on the way to their readers.
constexpr const char *kUnswitchedLoop = "unswitched";

// The same value. Wherever it is loaded with `starts_line` true, the load `next` becomes a prefetch.
Expr with_prefetch(const Expr &value, const Expr &next, const Expr &starts_line);
// Stands for such a load: of the n-th line of the launcher's list, or of its last.
Expr listed_line(const Expr &n);
constexpr const char *kListedLineMarker = "listed_line";
constexpr const char *kPrefetchMarker = "with_prefetch";

// Each turn of the loop prefetches up to `lines` more cache lines of the next block,
// from a list that the launcher makes. This renames the loop, so say it last.
void prefetch_next_block(Halide::Stage stage, const Halide::VarOrRVar &loop, int lines);
// The name that it gives, for loops that compute_with or compute_at must know by name.
std::string prefetching_loop(int lines);
constexpr const char *kPrefetchingLoop = "prefetching_";

}  // namespace halation::cpu
