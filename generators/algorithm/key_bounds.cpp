// Halide's own solver will not do: it cannot divide by a tensor's element, does not say whether its answer is
// exact, and adds to 32-bit bounds that a user's tensor may hold at their limits.
#include "generators/algorithm/key_bounds.h"

#include "runtime/abi/call.h"

namespace halation::algorithm {
using namespace Halide;
using namespace Halide::Internal;

namespace {

Expr wide(const Expr &x) { return cast<int64_t>(x); }
Expr before_every_key() { return wide(-1); }
Expr after_every_key() { return wide(internal::kMaxLength + 1); }

// A run of keys that holds all those which meet a condition. Its ends are Int(64), or undefined if open.
struct Run {
    Expr first, last;
    bool exact = false;  // every key in it meets the condition
};

Run every_key() { return {{}, {}, true}; }

// It stays open at the ends where `like` is, so that a choice between the two does too.
Run no_key(const Run &like) {
    if (like.last.defined() && !like.first.defined()) return {{}, before_every_key(), true};
    return {after_every_key(), like.last.defined() ? before_every_key() : Expr(), true};
}

Run chosen(const Expr &condition, const Run &one, const Run &other) {
    if (const Expr known = simplify(condition); is_const(known)) return is_const_one(known) ? one : other;
    const auto end = [&](const Expr &x, const Expr &y, const Expr &open) {
        if (!x.defined() && !y.defined()) return Expr();
        return select(condition, x.defined() ? x : open, y.defined() ? y : open);
    };
    return {end(one.first, other.first, before_every_key()), end(one.last, other.last, after_every_key()),
            one.exact && other.exact};
}

Run both(const Run &one, const Run &other) {
    const auto is_open = [](const Expr &x, const Expr &y) { return !x.defined() || !y.defined(); };
    const auto given = [](const Expr &x, const Expr &y) { return x.defined() ? x : y; };
    return {is_open(one.first, other.first) ? given(one.first, other.first) : max(one.first, other.first),
            is_open(one.last, other.last) ? given(one.last, other.last) : min(one.last, other.last),
            one.exact && other.exact};
}

// Two runs leave no gap if they are open at the same end.
Run either(const Run &one, const Run &other) {
    const bool no_gap =
        (!one.first.defined() && !other.first.defined()) || (!one.last.defined() && !other.last.defined());
    return {one.first.defined() && other.first.defined() ? min(one.first, other.first) : Expr(),
            one.last.defined() && other.last.defined() ? max(one.last, other.last) : Expr(),
            one.exact && other.exact && no_gap};
}

// `x <= value` or `x >= value`, for an x that is yet to be named.
struct Limit {
    Expr value;  // Int(64), and free of the key
    bool is_upper;

    Limit at(const Expr &another) const { return {another, is_upper}; }
    Limit negated() const { return {-value, !is_upper}; }
    Expr admits(const Expr &x) const { return is_upper ? wide(x) <= value : wide(x) >= value; }
    // The same for any x of that many bits, with a value that is safe to compute with.
    Limit within(int bits) const {
        const Expr reach = make_const(Int(64), (int64_t{1} << bits) + 1);
        return at(clamp(value, -reach, reach));
    }
};

class Solver {
public:
    explicit Solver(std::string key) : key_(std::move(key)) {}

    // The keys for which a simplified condition is `wanted`.
    Run solve(const Expr &condition, bool wanted) const {
        if (!has_key(condition)) return chosen(wanted ? condition : !condition, every_key(), no_key({}));
        if (const auto *op = condition.as<Not>()) return solve(op->a, !wanted);
        if (const auto *op = condition.as<And>()) return joined(op->a, op->b, wanted, wanted);
        if (const auto *op = condition.as<Or>()) return joined(op->a, op->b, wanted, !wanted);
        if (const auto *op = condition.as<Select>(); op != nullptr && !has_key(op->condition))
            return chosen(op->condition, solve(op->true_value, wanted), solve(op->false_value, wanted));
        if (const auto *op = condition.as<LT>())
            return wanted ? below(op->a, op->b, 1) : below(op->b, op->a, 0);
        if (const auto *op = condition.as<LE>())
            return wanted ? below(op->a, op->b, 0) : below(op->b, op->a, 1);
        if (const auto *op = condition.as<EQ>(); op != nullptr && wanted) return equal(op->a, op->b);
        if (const auto *op = condition.as<NE>(); op != nullptr && !wanted) return equal(op->a, op->b);
        return {};
    }

private:
    bool has_key(const Expr &x) const { return expr_uses_var(x, key_); }

    // A pair of operands, if just one has the key: that one first.
    std::optional<std::pair<Expr, Expr>> key_first(const Expr &x, const Expr &y) const {
        if (has_key(x) == has_key(y)) return std::nullopt;
        return has_key(x) ? std::pair{x, y} : std::pair{y, x};
    }

    static Run joined_to(const Run &run, const Expr &free_of_key, bool needs_both) {
        return needs_both ? chosen(free_of_key, run, no_key(run)) : chosen(free_of_key, every_key(), run);
    }

    Run joined(const Expr &x, const Expr &y, bool wanted, bool needs_both) const {
        if (const auto pair = key_first(x, y))
            return joined_to(solve(pair->first, wanted), wanted ? pair->second : !pair->second, needs_both);
        return (needs_both ? both : either)(solve(x, wanted), solve(y, wanted));
    }

    Run equal(const Expr &x, const Expr &y) const { return both(below(x, y, 0), below(y, x, 0)); }

    // x + gap <= y
    Run below(const Expr &x, const Expr &y, int gap) const {
        const auto pair = key_first(x, y);
        if (!pair || !x.type().is_int_or_uint() || !Int(64).can_represent(x.type())) return {};
        const bool is_upper = has_key(x);
        const Limit limit = Limit{wide(pair->second), is_upper}.within(33);
        return keys_of(pair->first, limit.at(is_upper ? limit.value - gap : limit.value + gap));
    }

    // Undoes the operations around the key, from the outermost in.
    Run keys_of(const Expr &x, const Limit &given) const {
        if (const auto *op = x.as<Cast>()) {
            const bool is_distance = Call::as_intrinsic(op->value, {Call::abs, Call::absd}) != nullptr;
            const bool keeps_value = x.type().can_represent(op->value.type()) || is_distance;
            return keeps_value && x.type().is_int() && x.type().bits() >= 32 ? keys_of(op->value, given)
                                                                             : Run{};
        }
        if (const Call *op = Call::as_intrinsic(x, {Call::abs, Call::absd})) {
            const auto pair = key_first(op->args[0], op->args.size() > 1 ? op->args[1] : 0);
            return pair && pair->first.type() == Int(32) ? near(pair->first, wide(pair->second), given)
                                                         : Run{};
        }
        // The simplifier moves a constant from an Int(64) bound to the key's side.
        if (const auto *op = x.as<Add>(); op != nullptr && x.type() == Int(64) && op->a.as<Cast>() != nullptr)
            if (const auto step = as_const_int(op->b); step && Int(32).can_represent(*step))
                return keys_of(op->a, given.at(given.value - op->b));
        // Other types wrap around.
        return x.type() == Int(32) ? keys_of_integer(x, given.within(31)) : Run{};
    }

    Run keys_of_integer(const Expr &x, const Limit &limit) const {
        if (x.as<Variable>() != nullptr)
            return limit.is_upper ? Run{{}, limit.value, true} : Run{limit.value, {}, true};
        if (const auto *op = x.as<Add>())
            if (const auto pair = key_first(op->a, op->b))
                return keys_of(pair->first, limit.at(limit.value - wide(pair->second)));
        if (const auto *op = x.as<Sub>(); op != nullptr && key_first(op->a, op->b))
            return has_key(op->a) ? keys_of(op->a, limit.at(limit.value + wide(op->b)))
                                  : keys_of(op->b, limit.at(limit.value - wide(op->a)).negated());
        if (const auto *op = x.as<Mul>())
            if (const auto pair = key_first(op->a, op->b)) return scaled(pair->first, pair->second, limit);
        if (const auto *op = x.as<Div>(); op != nullptr && !has_key(op->b))
            return divided(op->a, op->b, limit);
        if (const auto *op = x.as<Min>()) return of_pair(op->a, op->b, limit, !limit.is_upper);
        if (const auto *op = x.as<Max>()) return of_pair(op->a, op->b, limit, limit.is_upper);
        return {};
    }

    Run of_pair(const Expr &x, const Expr &y, const Limit &limit, bool needs_both) const {
        if (const auto pair = key_first(x, y))
            return joined_to(keys_of(pair->first, limit), limit.admits(pair->second), needs_both);
        return (needs_both ? both : either)(keys_of(x, limit), keys_of(y, limit));
    }

    // The limit is on |x - center|.
    Run near(const Expr &x, const Expr &center, const Limit &limit) const {
        if (!limit.is_upper) return {};
        return both(keys_of(x, {center - limit.value, false}), keys_of(x, {center + limit.value, true}));
    }

    // A negative factor or divisor negates the result, and in Halide one of 0 gives 0.
    template <class OfPositive>
    static Run by_sign(const Expr &operand, const Limit &limit, const OfPositive &of_positive) {
        const Expr value = wide(operand), size = max(max(value, -value), 1);
        const Run positive = of_positive(size, limit);
        const Run of_zero = chosen(limit.admits(0), every_key(), no_key(positive));
        return chosen(operand > 0, positive,
                      chosen(operand < 0, of_positive(size, limit.negated()), of_zero));
    }

    Run scaled(const Expr &x, const Expr &factor, const Limit &limit) const {
        return by_sign(factor, limit, [&](const Expr &size, const Limit &of) {
            return keys_of(x, of.at((of.is_upper ? of.value : of.value + size - 1) / size));
        });
    }

    Run divided(const Expr &x, const Expr &divisor, const Limit &limit) const {
        return by_sign(divisor, limit, [&](const Expr &size, const Limit &of) {
            return keys_of(x, of.at(of.is_upper ? (of.value + 1) * size - 1 : of.value * size));
        });
    }

    std::string key_;
};

// Each term of a conjunction is solved alone, so that those which the bounds replace can be dropped.
void absorb(const Expr &condition, const Solver &solver, Run &run, Expr &rest) {
    if (const auto *terms = condition.as<And>()) {
        for (const Expr &term : {terms->a, terms->b}) absorb(term, solver, run, rest);
        return;
    }
    const Run own = solver.solve(substitute_in_all_lets(simplify(condition)), true);
    run = both(run, own);
    if (!own.exact) rest = rest.defined() ? rest && condition : condition;
}

Expr as_key(const Expr &end) {
    return end.defined() ? simplify(cast<int>(clamp(end, before_every_key(), after_every_key()))) : end;
}

}  // namespace

KeyBounds solve_for_key(const Expr &condition, const Var &key) {
    Run run = every_key();
    Expr rest;
    absorb(condition, Solver(key.name()), run, rest);
    return {as_key(run.first), as_key(run.last), rest};
}

}  // namespace halation::algorithm
