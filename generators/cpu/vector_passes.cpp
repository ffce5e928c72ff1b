// The passes that choose better vector instructions.
#include "generators/cpu/directives.h"
#include "generators/cpu/passes.h"

namespace halation::cpu {
using namespace Halide;
using namespace Halide::Internal;

namespace {

// Halide's own lane-by-lane form of a guard can still load a whole vector, past the end of a tensor.
class PredicateLoads : public IRMutator {
public:
    explicit PredicateLoads(Expr lanes) : lanes_(std::move(lanes)) {}

private:
    Expr lanes_;

    using IRMutator::visit;
    Expr visit(const Load *load) override {
        if (load->type.lanes() != lanes_.type().lanes()) return IRMutator::visit(load);
        return Load::make(load->type, load->name, mutate(load->index), load->image, load->param,
                          is_const_one(load->predicate) ? lanes_ : lanes_ && load->predicate,
                          load->alignment);
    }
};

class BranchOnWholeVectors : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Call *original) override {
        Expr changed = IRMutator::visit(original);
        const Call *call = Call::as_intrinsic(changed, {Call::if_then_else});
        if (call == nullptr || call->args.size() != 3) return changed;
        const Expr &condition = call->args[0];
        if (condition.type().is_scalar() || condition.as<Broadcast>() != nullptr) return changed;
        const auto over_lanes = [&](VectorReduce::Operator how) {
            return VectorReduce::make(how, condition, 1);
        };
        const Expr mixed = Select::make(condition, PredicateLoads(condition).mutate(call->args[1]),
                                        PredicateLoads(!condition).mutate(call->args[2]));
        return guarded(over_lanes(VectorReduce::And), call->args[1],
                       guarded(over_lanes(VectorReduce::Or), mixed, call->args[2]));
    }
};

class UseWordsForPairs : public IRMutator {
    using IRMutator::visit;

    // The operand of a cast from `type`, if `e` is one.
    static Expr cast_from(Type type, const Expr &e) {
        const auto *cast = e.as<Cast>();
        return cast != nullptr && cast->value.type().element_of() == type ? cast->value : Expr();
    }

    static bool repeats_a_pair(const Shuffle *shuffle) {
        for (size_t lane = 0; lane < shuffle->indices.size(); lane++)
            if (shuffle->indices[lane] != static_cast<int>(lane % 2)) return false;
        return shuffle->vectors.front().type().lanes() == 2 && shuffle->indices.size() % 2 == 0;
    }

    Expr visit(const Call *call) override {
        if (call->name != kEveryOtherMarker) return IRMutator::visit(call);
        const auto *load = call->args[0].as<Load>();
        const Ramp *dense = load != nullptr ? load->index.as<Ramp>() : nullptr;
        const Expr odd = simplify(call->args[1]);
        if (dense == nullptr || !is_const(odd))
            throw std::invalid_argument("keys or values: their channels must be in unrolled vectors");
        const int lanes = dense->lanes;
        const Expr first = is_const_one(odd) ? dense->base - lanes : dense->base;
        const Expr words =
            reinterpret(UInt(32, lanes), Load::make(BFloat(16, 2 * lanes), load->name,
                                                    Ramp::make(first, dense->stride, 2 * lanes), load->image,
                                                    load->param, const_true(2 * lanes), {}));
        return reinterpret(call->type, is_const_one(odd) ? words >> 16 << 16 : words << 16);
    }

    Expr visit(const Shuffle *shuffle) override {
        const int lanes = shuffle->type.lanes();
        const Expr &first = shuffle->vectors.front();
        if (const Expr pair = cast_from(BFloat(16), first); pair.defined() && repeats_a_pair(shuffle))
            return Cast::make(
                shuffle->type,
                reinterpret(BFloat(16, lanes), Broadcast::make(reinterpret(UInt(32), pair), lanes / 2)));
        const Expr low = cast_from(Float(32), first), high = cast_from(Float(32), shuffle->vectors.back());
        if (!shuffle->type.is_bfloat() || !shuffle->is_interleave() || shuffle->vectors.size() != 2 ||
            !low.defined() || !high.defined())
            return IRMutator::visit(shuffle);
        const Type words = UInt(32, lanes / 2);
        const auto rounded = [&](const Expr &e) { return reinterpret(words, e) + 0x8000; };
        return reinterpret(shuffle->type,
                           rounded(low) >> 16 | (rounded(high) & make_const(words, uint64_t{0xffff0000})));
    }
};

class KeepNanInRounding : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Cast *cast) override {
        const Type to = cast->type, from = cast->value.type();
        if (!to.is_float() || to.bits() != 16 || from.element_of() != Float(32))
            return IRMutator::visit(cast);
        const std::string name = unique_name('t');
        const Expr value = Variable::make(from, name);
        if (to.is_bfloat())
            return Let::make(name, mutate(cast->value), Cast::make(to, with_short_nan(value)));
        const Type halves = UInt(16, to.lanes());
        const Expr is_nan = (reinterpret(Int(32, to.lanes()), value) & 0x7fffffff) > kInfinityBits;
        const Expr bits =
            select(is_nan, make_const(halves, 0x7e00), reinterpret(halves, Cast::make(to, value)));
        return Let::make(name, mutate(cast->value), reinterpret(to, bits));
    }
};

// Gives names to values, so that each is computed once however many shuffles use it.
class Lets {
public:
    Expr named(const Expr &value) {
        return Variable::make(value.type(), lets_.emplace_back(unique_name('t'), value).first);
    }
    Expr around(Expr body) const {
        for (auto let = lets_.rbegin(); let != lets_.rend(); ++let)
            body = Let::make(let->first, let->second, body);
        return body;
    }

private:
    std::vector<std::pair<std::string, Expr>> lets_;
};

// From two vectors, the even or the odd runs of `run` lanes within each `span` lanes.
Expr alternate(const Expr &first, const Expr &second, int run, int span, int parity) {
    const int lanes = first.type().lanes();
    std::vector<int> indices;
    for (int start = 0; start < lanes; start += span)
        for (const int source : {0, lanes})
            for (int lane = 0; lane < span; lane++)
                if (lane / run % 2 == parity) indices.push_back(source + start + lane);
    return Shuffle::make({first, second}, indices);
}

// Interleaves the lower or the upper halves of each `span` lanes of two vectors.
Expr zip(const Expr &first, const Expr &second, int span, int half) {
    const int lanes = first.type().lanes();
    std::vector<int> indices(lanes);
    for (int lane = 0; lane < lanes; lane++)
        indices[lane] = lane % 2 * lanes + lane / span * span + half * span / 2 + lane % span / 2;
    return Shuffle::make({first, second}, indices);
}

class TransposeInStages : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Shuffle *shuffle) override {
        const int count = static_cast<int>(shuffle->vectors.size()), span = 16 / shuffle->type.bytes();
        const int side = shuffle->vectors.front().type().lanes();
        if (!shuffle->is_interleave() || side < 4 || side < span || largest_power_of_two(side) != side ||
            (side == span ? count % side != 0 : count != side))
            return IRMutator::visit(shuffle);
        Lets lets;
        std::vector<Expr> rows, next(side);
        // Squares of 128 bits that lie side by side are transposed together.
        for (int n = 0; n < side; n++) {
            std::vector<Expr> parts;
            for (int at = n; at < count; at += side) parts.push_back(mutate(shuffle->vectors[at]));
            rows.push_back(lets.named(Shuffle::make_concat(parts)));
        }
        // Each square of 128 bits is transposed where it lies, and then the squares change places.
        for (int done = 1; done < span; done *= 2, rows = next)
            for (int n = 0; n < side; n++) {
                const int from = n / span * span + n % span / 2;
                next[n] = lets.named(zip(rows[from], rows[from + span / 2], span, n % 2));
            }
        for (int done = span; done < side; done *= 2, rows = next)
            for (int n = 0; n < side; n++) {
                const int from = n % (side / 2) / span * 2 * span + n % span;
                next[n] = lets.named(alternate(rows[from], rows[from + span], span, side, n / (side / 2)));
            }
        return lets.around(Shuffle::make_concat(rows));
    }
};

class ReduceInTrees : public IRMutator {
public:
    explicit ReduceInTrees(int lanes) : lanes_(lanes) {}

private:
    using IRMutator::visit;
    static constexpr int kQuad = 4;

    Expr visit(const VectorReduce *reduce) override {
        const int sums = reduce->type.lanes(), terms = reduce->value.type().lanes() / sums;
        const bool adds = reduce->op == VectorReduce::Add;
        if (reduce->type.element_of() != Float(32) || (!adds && reduce->op != VectorReduce::Max) ||
            terms % lanes_ != 0 || sums > lanes_)
            return IRMutator::visit(reduce);
        Lets lets;
        const auto join = [&](const Expr &a, const Expr &b) {
            return lets.named(adds ? Add::make(a, b) : Max::make(a, b));
        };
        // LLVM would copy a long load to the stack before it took it apart.
        const auto *load = reduce->value.as<Load>();
        const Ramp *dense =
            load != nullptr && is_const_one(load->predicate) ? load->index.as<Ramp>() : nullptr;
        const Expr all = dense != nullptr ? Expr() : lets.named(mutate(reduce->value));
        const auto slice = [&](int at) {
            if (dense == nullptr) return Shuffle::make_slice(all, at, 1, lanes_);
            return Load::make(Float(32, lanes_), load->name,
                              Ramp::make(dense->base + at * dense->stride, dense->stride, lanes_),
                              load->image, load->param, const_true(lanes_), {});
        };
        std::vector<Expr> level(sums);
        for (int at = 0; at < sums * terms; at += lanes_) {
            const Expr vector = slice(at);
            level[at / terms] = at % terms == 0 ? lets.named(vector) : join(level[at / terms], vector);
        }
        for (int joined = 1; joined < lanes_; joined *= 2) {
            const int run = joined < kQuad ? 1 : kQuad, span = joined < kQuad ? kQuad : lanes_;
            std::vector<Expr> next;
            for (size_t n = 0; n < level.size(); n += 2) {
                const Expr &first = level[n], &second = level[std::min(n + 1, level.size() - 1)];
                next.push_back(
                    join(alternate(first, second, run, span, 0), alternate(first, second, run, span, 1)));
            }
            level = next;
        }
        return lets.around(Shuffle::make_slice(level.front(), 0, 1, sums));
    }

    int lanes_;
};

}  // namespace

Stmt branch_on_whole_vectors(const Stmt &body) { return BranchOnWholeVectors().mutate(body); }

Stmt use_words_for_pairs(const Stmt &body) { return UseWordsForPairs().mutate(body); }

Stmt keep_nan_in_rounding(const Stmt &body) { return KeepNanInRounding().mutate(body); }

Stmt transpose_in_stages(const Stmt &body) { return TransposeInStages().mutate(body); }

Stmt reduce_in_trees(const Stmt &body, int lanes) { return ReduceInTrees(lanes).mutate(body); }

}  // namespace halation::cpu
