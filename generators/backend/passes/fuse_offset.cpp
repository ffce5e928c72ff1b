// Directives::fuse_offset: (x - row) * scalar becomes x * scalar - row * scalar, one multiply-add an element.
#include "generators/backend/passes/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// Below this, the rounding of row * scalar is at most 2^-16, which is far inside a 16-bit operand's.
constexpr float kLargestFusedOffset = 512;
// A row below this stands for -inf, and leaves no difference small enough for that rounding to matter.
constexpr float kLowestRow = -1e38F;

}  // namespace

FusedMap with_fused_offset(const Map &map, const Program &program) {
    // Both operands of a node, with a scalar one first.
    const auto by_kind = [&](const auto *node) {
        return is_scalar(node->a, map.axes) ? std::pair{node->a, node->b} : std::pair{node->b, node->a};
    };
    const std::vector<const Call *> calls = calls_in(map.value);
    const bool has_guards =
        std::any_of(calls.begin(), calls.end(), [](const Call *call) { return is_lazy_choice(call); });
    Expr is_safe;
    std::set<Expr, Halide::ExprCompare> fused;
    const auto multiply_add = [&](const Expr &product, const Expr &offset) {
        return *fused.insert(Add::make(product, offset)).first;
    };
    const Expr value = rewritten(map.value, [&](const Expr &e) {
        if (const auto *sum = e.as<Add>()) {
            // A scalar that is added afterwards joins the offset.
            const auto [scalar, other] = by_kind(sum);
            if (fused.count(other) == 0 || !is_scalar(scalar, map.axes)) return e;
            return multiply_add(other.template as<Add>()->a, other.template as<Add>()->b + scalar);
        }
        if (e.as<Mul>() == nullptr || e.type() != Halide::Float(32) || map.axes.empty()) return e;
        const auto [scalar, other] = by_kind(e.as<Mul>());
        const auto *difference = other.template as<Sub>();
        if (difference == nullptr || !is_scalar(scalar, map.axes) || uses(difference->b, map.axes[0]))
            return e;
        // The test of safety is made outside any guard.
        if (has_guards && loads(difference->b * scalar)) return e;
        const Expr offset = difference->b * scalar,
                   small = abs(offset) < kLargestFusedOffset ||
                           (difference->b < kLowestRow && offset > std::numeric_limits<float>::lowest());
        is_safe = is_safe.defined() ? is_safe && small : small;
        return multiply_add(difference->a * scalar, -offset);
    });
    if (!is_safe.defined())
        refuse(program.func_of(map), "fuse_offset found no (x - row) * scalar in ",
               in_users_words(map.value, map.axes));
    return {{map, value}, is_safe, Select::make(is_safe, value, map.value)};
}

}  // namespace halation::tile
