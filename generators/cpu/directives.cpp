#include "generators/cpu/directives.h"

#include "runtime/abi/cpu_code.h"

namespace halation::cpu {
using namespace Halide;
using Internal::Call;

namespace {

// Not strict_float(), which would also forbid fusing the multiplications in the operands.
Expr strictly(Call::IntrinsicOp operation, const Expr &left, const Expr &right) {
    return Call::make(operation == Call::strict_lt ? Bool() : left.type(), operation, {left, right},
                      Call::PureIntrinsic);
}

class Redirect : public Internal::IRMutator {
public:
    Redirect(std::string producer, std::function<Expr(const std::vector<Expr> &)> change)
        : producer_(std::move(producer)), change_(std::move(change)) {}

private:
    using IRMutator::visit;
    Expr visit(const Call *call) override {
        return call->name == producer_ ? change_(call->args) : IRMutator::visit(call);
    }

    std::string producer_;
    std::function<Expr(const std::vector<Expr> &)> change_;
};

class ByReciprocals : public Internal::IRMutator {
public:
    // Without a divisor, it takes every one that is not a constant.
    explicit ByReciprocals(Expr divisor) : divisor_(std::move(divisor)) {}

private:
    using IRMutator::visit;
    bool is_slow(const Expr &by) const {
        return divisor_.defined() ? Internal::equal(by, divisor_)
                                  : by.type() == Int(32) && !Internal::is_const(by);
    }
    // The half keeps the product further from a whole number than its rounding can move it.
    static Expr quotient(const Expr &a, const Expr &by) {
        return cast<int>((cast<double>(a) + Expr(0.5)) * (1 / cast<double>(by)));
    }
    Expr visit(const Internal::Div *node) override {
        return is_slow(node->b) ? quotient(mutate(node->a), node->b) : IRMutator::visit(node);
    }
    Expr visit(const Internal::Mod *node) override {
        if (!is_slow(node->b)) return IRMutator::visit(node);
        const Expr a = mutate(node->a);
        return a - quotient(a, node->b) * node->b;
    }

    Expr divisor_;
};

}  // namespace

std::function<Expr(Expr)> polynomial_exp2(int degree) {
    // Minimax fits on [-1/2, 1/2] whose constant term is 1, highest power first.
    const std::map<int, std::vector<float>> fits{
        {3, {0.055008959F, 0.242211375F, 0.69328297F}},
        {4, {0.00958287326F, 0.0559064813F, 0.240240986F, 0.693124187F}},
        {5, {0.00132647423F, 0.00967151798F, 0.0555073376F, 0.24022242F, 0.693146978F}}};
    if (fits.count(degree) == 0) throw std::invalid_argument("exp2 has a degree of 3, 4 or 5");
    return [fit = fits.at(degree)](const Expr &x) {
        // Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
        const Expr rounder = 12582912.F + 127, lowest = -127.F;
        // In this order a NaN stays one.
        const Expr held = select(strictly(Call::strict_lt, x, lowest), lowest, x);
        const Expr shifted = strictly(Call::strict_add, held, rounder);
        const Expr fraction = strictly(Call::strict_sub, held, strictly(Call::strict_sub, shifted, rounder));
        Expr sum = fit.front();
        for (size_t n = 1; n < fit.size(); n++) sum = sum * fraction + fit[n];
        return (sum * fraction + 1) * reinterpret<float>(reinterpret<uint32_t>(shifted) << 23);
    };
}

Expr with_short_nan(const Expr &x) {
    const Type words = Int(32, x.type().lanes());
    const Expr bits = reinterpret(words, x);
    return reinterpret(x.type(),
                       select((bits & 0x7fffffff) > kInfinityBits, bits >> 22 << 22 | 1 << 22, bits));
}

Expr by_reciprocals(const Expr &e) { return ByReciprocals(Expr()).mutate(e); }

Expr by_reciprocal_of(const Expr &divisor, const Expr &e) { return ByReciprocals(divisor).mutate(e); }

void require_multiple(const std::string &func, const std::string &what, int size, int unit) {
    if (size < 1 || unit < 1 || size % unit != 0)
        throw std::invalid_argument(func + ": a tile of " + std::to_string(unit) + " does not divide " +
                                    what + ", which is " + std::to_string(size));
}

int largest_power_of_two(int n) {
    int power = 1;
    while (power <= n / 2) power *= 2;
    return power;
}

void shorten(const Func &f, const Expr &extent) {
    f.function().update(0).schedule().rvars().front().extent = extent;
}

void redirect(const Func &consumer, const std::string &producer,
              const std::function<Expr(const std::vector<Expr> &)> &change) {
    Redirect mutator(producer, change);
    consumer.function().mutate(&mutator);
}

Func store_in_pairs(const Func &producer, const Func &consumer, const Var &pair, int dimension) {
    std::vector<Var> variables = producer.args();
    std::vector<Expr> at(variables.begin(), variables.end());
    at.at(dimension) = at.at(dimension) * 2 + pair;
    variables.insert(variables.begin(), pair);
    Func paired("paired_" + producer.name());
    paired(variables) = producer(at);
    redirect(consumer, producer.name(), [&](std::vector<Expr> indices) {
        indices.insert(indices.begin(), indices[dimension] % 2);
        indices[dimension + 1] /= 2;
        return Expr(paired(indices));
    });
    return paired;
}

Expr every_other(const Expr &load, const Expr &odd) {
    return Call::make(Float(32), kEveryOtherMarker, {load, odd}, Call::PureExtern);
}

void add_lanes_of_scores(Func scores, const RVar &lane, int lanes) {
    const Var inner("inner");
    Stage sum = scores.compute_root().vectorize(j, lanes).update();
    sum.split(j, j, inner, lanes).reorder(lane, inner, j).atomic().vectorize(lane).vectorize(inner);
}

void take_one_block(const OnlineSoftmax &softmax) {
    for (const Func &f : {softmax.peak, softmax.last_peak, softmax.total, softmax.mix}) shorten(f, 1);
}

void fold_all_terms(OnlineSoftmax &softmax, const Expr &count, int lanes) {
    take_one_block(softmax);
    for (const Func &f : {softmax.block_peak, softmax.block_sum, softmax.block_mix}) shorten(f, count);
    for (Func f : {softmax.block_peak, softmax.peak, softmax.block_sum, softmax.last_peak, softmax.total})
        f.compute_root();
    for (Func f : {softmax.block_mix, softmax.mix}) f.compute_root().vectorize(d, lanes);
    softmax.mix.update().vectorize(d, lanes);
    softmax.block_mix.update().reorder(d, softmax.rj).vectorize(d, lanes);
}

void prefetch_next_block(Stage stage, const VarOrRVar &loop, int lines) {
    stage.rename(loop, VarOrRVar(prefetching_loop(lines), loop.is_rvar));
}

std::string prefetching_loop(int lines) {
    return kPrefetchingLoop + std::to_string(std::clamp(lines, 1, internal::kMostPrefetches));
}

Expr listed_line(const Expr &n) { return Call::make(UInt(8), kListedLineMarker, {n}, Call::PureExtern); }

Expr with_prefetch(const Expr &value, const Expr &next, const Expr &starts_line) {
    return Call::make(value.type(), kPrefetchMarker, {value, next, starts_line}, Call::PureExtern);
}

}  // namespace halation::cpu
