#include "generators/algorithm/query_range.h"

namespace halation::algorithm {
using namespace Halide;

namespace {

constexpr int kBias = 127, kTop = 14;  // the largest channel lands between 2^14 and 2^15

Expr power_of_two(const Expr &exponent) { return reinterpret<float>((exponent + kBias) << 23); }

}  // namespace

QueryRange::QueryRange(const std::vector<std::pair<Func, int>> &rows) {
    Expr bits = 0;
    for (const auto &[row, channels] : rows) {
        const RDom channel(0, channels, "channel");
        Func size = sizes.emplace_back(sizes.empty() ? "query_size" : "rope_query_size");
        Func most = largest.emplace_back(largest.empty() ? "largest_query" : "largest_rope_query");
        size(d, i) = magnitude_bits(f32(row(d, i)));
        most(i) = 0;
        most(i) = max(most(i), size(channel, i));
        bits = max(bits, most(i));
    }
    // Both factors are then normal, even for a row of zeros or one with a NaN.
    exponent(i) = max(bits >> 23, kTop + 1);
}

Expr QueryRange::into_range() const { return power_of_two(kTop + kBias - exponent(i)); }

Expr QueryRange::back() const { return power_of_two(exponent(i) - kBias - kTop); }

}  // namespace halation::algorithm
