// with_lets. Halide's own elimination of common subexpressions would lift a load out of its guard.
#include "generators/backend/ir/expressions.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// In nodes. The vendors' compilers find the repeats in a smaller tree themselves.
constexpr double kLargestTree = 4000, kSmallestNamed = 24;

template <class Value>
using ByNode = std::map<Expr, Value, Halide::ExprCompare>;

// Applies `change` to the node's operands, and to nothing deeper.
Expr with_operands(const Expr &node, const std::function<Expr(const Expr &)> &change) {
    struct Shallow : IRMutator {
        const std::function<Expr(const Expr &)> *change = nullptr;
        using IRMutator::mutate;
        Expr mutate(const Expr &operand) override { return (*change)(operand); }
    } shallow;
    shallow.change = &change;
    return shallow.IRMutator::mutate(node);
}

class Namer {
public:
    double tree_size(const Expr &e) {
        double &size = sizes_[e];
        if (size > 0) return size;
        size = 1;
        with_operands(e, [&](const Expr &operand) { return size += tree_size(operand), operand; });
        return size;
    }

    // `known` has the names that are already in scope.
    Expr name_repeats(const Expr &e, ByNode<Expr> known) {
        Scope scope{std::move(known), {}, {}};
        count_uses(e, scope);
        Expr body = replace(e, scope);
        for (auto let = scope.lets.rbegin(); let != scope.lets.rend(); ++let)
            body = Let::make(let->first, let->second, body);
        return body;
    }

private:
    // A part of the expression that is evaluated whole or not at all.
    struct Scope {
        ByNode<Expr> known;
        ByNode<int> uses;
        std::vector<std::pair<std::string, Expr>> lets;
    };
    ByNode<double> sizes_;
    int names_ = 0;

    static void count_uses(const Expr &e, Scope &scope) {
        if (scope.uses[e]++ > 0 || scope.known.count(e) != 0 || as_tile_read(e) != nullptr) return;
        if (is_lazy_choice(e)) return count_uses(e.as<Call>()->args[0], scope);
        with_operands(e, [&](const Expr &operand) { return count_uses(operand, scope), operand; });
    }

    Expr replace(const Expr &e, Scope &scope) {
        if (tree_size(e) < kSmallestNamed) return e;
        if (const auto known = scope.known.find(e); known != scope.known.end()) return known->second;
        int position = 0;
        Expr result = with_operands(e, [&](const Expr &operand) {
            // An index must stay a function of the axes, for a register to be found by it.
            if (as_tile_read(e) != nullptr) return with_lets(operand);
            return is_lazy_choice(e) && position++ > 0 ? name_repeats(operand, scope.known)
                                                       : replace(operand, scope);
        });
        if (scope.uses[e] < 2) return result;
        scope.lets.emplace_back("repeated" + std::to_string(names_++), result);
        return scope.known[e] = Variable::make(e.type(), scope.lets.back().first);
    }
};

}  // namespace

Expr with_lets(const Expr &e) {
    Namer namer;
    const bool has_lets = e.as<Let>() != nullptr;
    return has_lets || namer.tree_size(e) <= kLargestTree ? e : namer.name_repeats(e, {});
}

}  // namespace halation::tile
