// The pass that broadcasts an f16 before it widens it.
#include "generators/cpu/passes.h"

namespace halation::cpu {
using namespace Halide;
using namespace Halide::Internal;

namespace {

const Load *as_widened_byte(const Expr &e) {
    const auto *widened = e.as<Cast>();
    const Load *load = widened != nullptr ? widened->value.as<Load>() : nullptr;
    return load != nullptr && load->type == UInt(8) && load->param.defined() && is_const_one(load->predicate)
               ? load
               : nullptr;
}

// The simplifier does not see through an index that was widened to 64 bits, unless each of its terms was.
class WidenTerms : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Cast *cast) override {
        const auto *sum = cast->value.as<Add>();
        if (sum == nullptr || sum->type != Int(32)) return cast;
        return mutate(Cast::make(cast->type, sum->a)) + mutate(Cast::make(cast->type, sum->b));
    }
};

// Two neighbouring bytes of an input that make 16 bits become one load.
Expr in_one_load(const Expr &bits) {
    const Call *joined = Call::as_intrinsic(bits, {Call::bitwise_or});
    const Mul *shifted = joined != nullptr ? joined->args[1].as<Mul>() : nullptr;
    if (shifted == nullptr || !is_const(shifted->b, 256)) return bits;
    const Load *low = as_widened_byte(joined->args[0]), *high = as_widened_byte(shifted->a);
    if (low == nullptr || high == nullptr || low->name != high->name) return bits;
    if (!is_const_one(simplify(WidenTerms().mutate(high->index - low->index)))) return bits;
    return reinterpret(
        UInt(16), Load::make(UInt(8, 2), low->name, Ramp::make(low->index, make_one(low->index.type()), 2),
                             low->image, low->param, const_true(2), {}));
}

class WidenAfterBroadcast : public IRMutator {
    using IRMutator::visit;

    // LLVM finds the common parts again.
    Stmt visit(const LetStmt *let) override {
        const auto *half = let->value.as<Reinterpret>();
        if (half == nullptr || half->type != Float(16) || in_one_load(half->value).same_as(half->value))
            return IRMutator::visit(let);
        return mutate(substitute(let->name, let->value, let->body));
    }

    Expr visit(const Reinterpret *same_bits) override {
        const auto *each = same_bits->value.as<Broadcast>();
        if (each == nullptr || each->value.type() != UInt(16)) return IRMutator::visit(same_bits);
        return Reinterpret::make(same_bits->type, Broadcast::make(in_one_load(each->value), each->lanes));
    }

    Expr visit(const Broadcast *broadcast) override {
        const Expr &one = broadcast->value;
        const auto each = [&](const Expr &e) { return mutate(Broadcast::make(e, broadcast->lanes)); };
        if (const auto *same_bits = one.as<Reinterpret>(); same_bits != nullptr && one.type() == Float(16))
            return mutate(
                Reinterpret::make(broadcast->type, Broadcast::make(same_bits->value, broadcast->lanes)));
        if (widens_f16(one)) return Cast::make(broadcast->type, each(one.as<Cast>()->value));
        if (const Call *product = Call::as_intrinsic(one, {Call::strict_mul});
            product != nullptr && widens_f16(product->args[0]))
            return Call::make(broadcast->type, Call::strict_mul,
                              {each(product->args[0]), each(product->args[1])}, product->call_type);
        return IRMutator::visit(broadcast);
    }

    static bool widens_f16(const Expr &e) {
        const auto *cast = e.as<Cast>();
        return cast != nullptr && cast->value.type() == Float(16);
    }
};

}  // namespace

Stmt widen_after_broadcast(const Stmt &body) { return WidenAfterBroadcast().mutate(body); }

}  // namespace halation::cpu
