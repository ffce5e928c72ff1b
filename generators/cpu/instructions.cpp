#include "generators/cpu/instructions.h"

#include <algorithm>
#include <regex>

#include "generators/cpu/directives.h"

namespace halation::cpu {
using namespace Halide;
using namespace Halide::Internal;

namespace {

constexpr const char *kFraction = "fraction_above_floor", *kScale = "times_two_to_the_floor";

bool is_arm(const Isa &isa) { return isa.target.arch == Target::ARM; }

// An integer dot product of the same bits as these floats. LLVM knows nothing of its result.
Expr stand_in(const char *name, const Expr &sum, Type left_type, const Expr &left, Type right_type,
              const Expr &right) {
    const Type words = Int(32, sum.type().lanes());
    const auto as = [&](Type type, const Expr &e) {
        return reinterpret(type.with_lanes(words.lanes() * 4 / type.bytes()), e);
    };
    const std::vector<Expr> operands{reinterpret(words, sum), as(left_type, left), as(right_type, right)};
    return reinterpret(sum.type(), Call::make(words, name, operands, Call::PureExtern));
}

// The operand of a cast from bf16, if `e` is one.
Expr widened_bf16(const Expr &e) {
    const auto *cast = e.as<Cast>();
    return cast != nullptr && cast->value.type().is_bfloat() ? cast->value : Expr();
}

class UseStandIns : public IRMutator {
public:
    explicit UseStandIns(const Isa &isa) : has_bfdot_(is_arm(isa) && isa.bf16_dot) {}

private:
    using IRMutator::visit;

    Expr visit(const Call *call) override {
        if (call->name != kFraction && call->name != kScale) return IRMutator::visit(call);
        // The result goes to the first operand's register, so that is one which is no longer needed.
        const std::string name = unique_name('t');
        const Expr first = Variable::make(call->type, name);
        const char *product = "saturating_dot_product";
        return Let::make(name, mutate(call->args[0]),
                         call->name == kFraction
                             ? stand_in(product, make_zero(call->type), Int(16), first, Int(16), first)
                             : stand_in(product, first, UInt(8), first, Int(8), mutate(call->args[1])));
    }

    Expr visit(const Add *add) override {
        if (!has_bfdot_) return IRMutator::visit(add);
        for (const auto &[sum, terms] : {std::pair{add->a, add->b}, {add->b, add->a}}) {
            const auto *pairs = terms.as<VectorReduce>();
            const Mul *product = pairs != nullptr ? pairs->value.as<Mul>() : nullptr;
            if (product == nullptr || pairs->op != VectorReduce::Add ||
                product->type.lanes() != 2 * add->type.lanes())
                continue;
            Expr left = widened_bf16(product->a), right = widened_bf16(product->b);
            if (!left.defined() || !right.defined()) continue;
            // A repeated pair is no load, and only the second operand may be one lane of a register.
            if (left.as<Load>() == nullptr) std::swap(left, right);
            return stand_in("dot_product", mutate(sum), Int(8), mutate(left), Int(8), mutate(right));
        }
        return IRMutator::visit(add);
    }

    bool has_bfdot_;
};

struct Renaming {
    const char *word;  // that the line has
    const char *rest;  // a regular expression for what follows it
    const char *replacement;
};

// A regular expression is slow, so it sees only the lines that have the word.
std::string renamed(const std::string &assembly, const Renaming &renaming) {
    const std::regex pattern(std::string(renaming.word) + renaming.rest);
    std::string text;
    size_t done = 0;
    for (size_t found = 0; (found = assembly.find(renaming.word, done)) != std::string::npos;) {
        const size_t line_end = std::min(assembly.find('\n', found), assembly.size());
        text.append(assembly, done, found - done);
        text += std::regex_replace(assembly.substr(found, line_end - found), pattern, renaming.replacement);
        done = line_end;
    }
    return text.append(assembly, done);
}

}  // namespace

std::function<Expr(Expr)> short_exp2(const Isa &isa) {
    if (is_arm(isa) || !isa.bf16_dot) return polynomial_exp2(3);
    return [](const Expr &x) {
        // The fraction of -inf is 0. The minimax fit is exact at both 0 and 1, or a peak that rose a little
        // in each block would gather the same error every time.
        const Expr fraction = Call::make(x.type(), kFraction, {x}, Call::PureExtern);
        const Expr power =
            ((0.0782679702F * fraction + 0.226307682F) * fraction + 0.695424348F) * fraction + 1;
        return Call::make(x.type(), kScale, {power, x}, Call::PureExtern);
    };
}

Stmt use_stand_ins(const Stmt &body, const Isa &isa) { return UseStandIns(isa).mutate(body); }

std::string with_real_instructions(const std::string &assembly, const Isa &isa) {
    const std::vector<Renaming> renamings{
        // Halide's only prefetch bypasses the second-level cache, which is where the next rows must wait.
        {"prefetchnta", "", "prefetcht1"},
        {"pldl1strm", "", "pldl2keep"},
        // 9 rounds down, and raises no exception.
        {"vpdpwssds", R"(\t.*, (%.mm\d+), (?=%.mm))", "vreduceps\t$$9, $1, "},
        {"vpdpbusds", "", "vscalefps"},
        {"sdot", R"(\t(v\d+\.4s, v\d+)\.16b, (v\d+)\.16b)", "bfdot\t$1.8h, $2.8h"},
        {"sdot", R"(\t(v\d+\.4s, v\d+)\.16b, (v\d+)\.4b)", "bfdot\t$1.8h, $2.2h"},
        // Every tile has the same shape, so the launcher configures them once for a whole call.
        {"ldtilecfg", ".*", ""},
        {"tilerelease", "", ""}};
    std::string text = assembly;
    for (const Renaming &renaming : renamings) text = renamed(text, renaming);
    for (const char *left : {"\tvpdpwssds", "\tsdot"})
        if (text.find(left) != std::string::npos)
            throw std::invalid_argument(std::string("LLVM gave") + left +
                                        " operands of a form that has no renaming");
    return is_arm(isa) && isa.bf16_dot ? "\t.arch\tarmv8.2-a+bf16\n" + text : text;
}

}  // namespace halation::cpu
