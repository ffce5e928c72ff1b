// Leaves the printer only operators, choices, casts, loads, and calls that bear a device primitive's name.
#include <regex>

#include "generators/backend/ir/conversion.h"
#include "generators/backend/passes/passes.h"

namespace halation::tile {
using namespace Halide;
using namespace Halide::Internal;

namespace {

Expr primitive(Type type, const std::string &name, const std::vector<Expr> &args) {
    return Call::make(type, name, args, Call::PureExtern);
}

Expr primitive(const std::string &name, const std::vector<Expr> &args) {
    return primitive(args[0].type(), name, args);
}

Expr as_unsigned(const Expr &x) { return cast(x.type().with_code(Type::UInt), x); }

class Lowerer {
public:
    Lowerer(std::string func, bool exact_division)
        : func_(std::move(func)), exact_division_(exact_division) {}

    Expr lower(const Expr &e) const {
        return rewritten(e, [this](const Expr &node) { return lower_node(node); });
    }

private:
    std::string func_;
    bool exact_division_;

    Expr lower_node(const Expr &e) const {
        if (const auto *call = e.as<Call>()) return lower_call(call);
        if (const auto *named = e.as<Variable>()) expect_input(named);
        if (const auto *conversion = e.as<Cast>()) return lower_cast(conversion);
        if (const auto *quotient = e.as<Div>();
            quotient != nullptr && e.type() == Float(32) && !exact_division_)
            return Mul::make(quotient->a, primitive("reciprocal", {quotient->b}));
        if (const auto *rest = e.as<Mod>(); rest != nullptr && e.type().is_float())
            return rest->a - rest->b * widened("round_down", {rest->a / rest->b});
        return e;
    }

    // Halide drops the int32 from a cast that goes by way of one, but a GPU would not wrap around without it.
    static Expr lower_cast(const Cast *conversion) {
        const Type to = conversion->type, from = conversion->value.type();
        if (to.is_bool()) return (cast<int64_t>(conversion->value) & 1) != 0;
        if (!from.is_float() || to.is_float() || to.bits() > 32 || to == Int(32)) return conversion;
        return Cast::make(to, Cast::make(Int(2 * std::max(to.bits(), 16)), conversion->value));
    }

    void expect_input(const Variable *named) const {
        static const std::regex kFirstIndex(R"((.*)\.min\.\d+)");
        if (std::smatch parts; std::regex_match(named->name, parts, kFirstIndex))
            refuse(func_, "it depends on where ", plain_name(parts[1]),
                   " starts; its indices start at 0, so write that");
    }

    // A primitive of floats and doubles, for any float.
    static Expr widened(const std::string &name, std::vector<Expr> args) {
        const Type type = args[0].type();
        for (Expr &arg : args) arg = type.bits() == 16 ? cast<float>(arg) : arg;
        return cast(type, primitive(name, args));
    }

    Expr lower_call(const Call *call) const {
        if (call->call_type == Call::Image && !call->param.defined())
            refuse(func_, "it reads a Buffer; pass that as an ImageParam");
        if (call->call_type == Call::Image || as_tile_read(call) != nullptr) return call;
        Expr lowered = call->is_intrinsic() ? lower_intrinsic_call(call) : lower_function(call);
        if (!lowered.defined())
            refuse(func_, "a GPU has no function ", call->name,
                   "; write it in Halide's arithmetic, or pass its "
                   "values as an input");
        return lowered;
    }

    // Halide names its own functions like "tanh_f32".
    static Expr lower_function(const Call *call) {
        static const Names kOurs{"fast_exp2", "fast_tanh", "nibble_of", "multiply_add"};
        static const Names kElementary{"exp",  "log",   "pow",  "sin",  "cos",  "tan",   "asin",  "acos",
                                       "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"};
        static const std::map<std::string, std::string> kRenamed{{"sqrt", "square_root"},
                                                                 {"floor", "round_down"},
                                                                 {"ceil", "round_up"},
                                                                 {"trunc", "round_toward_zero"},
                                                                 {"fast_inverse", "reciprocal"}};
        static const std::map<std::string, std::string> kTests{
            {"is_nan", "is_nan"}, {"is_inf", "is_infinite"}, {"is_finite", "is_finite"}};
        static const std::map<std::string, double> kConstants{
            {"inf", INFINITY}, {"neg_inf", -INFINITY}, {"nan", NAN}};
        static const std::regex kSuffixed(R"((\w+)_f(16|32|64))");

        if (kOurs.count(call->name) != 0 || is_native_conversion(call)) return call;
        const std::vector<Expr> &args = call->args;
        if (call->name == "exp_f32") return primitive("fast_exp2", {args[0] * 1.44269504F});
        if (call->name == "log_f32") return primitive("fast_log2", args) * 0.693147181F;
        std::smatch parts;
        if (!std::regex_match(call->name, parts, kSuffixed)) return {};
        const std::string name = parts[1];
        if (name == "fast_inverse_sqrt") return widened("reciprocal", {widened("square_root", args)});
        if (kElementary.count(name) != 0) return widened("elementary::" + name, args);
        if (kRenamed.count(name) != 0) return widened(kRenamed.at(name), args);
        if (kConstants.count(name) != 0) return make_const(call->type, kConstants.at(name));
        if (kTests.count(name) == 0) return {};
        return primitive(Bool(), kTests.at(name),
                         {args[0].type().bits() == 16 ? cast<float>(args[0]) : args[0]});
    }

    Expr lower_intrinsic_call(const Call *call) const {
        const std::vector<Expr> &args = call->args;
        if (call->is_intrinsic({Call::if_then_else, Call::bitwise_and, Call::bitwise_or, Call::bitwise_xor}))
            return call;
        if (call->is_intrinsic({Call::shift_left, Call::shift_right})) return lower_shift(call);
        if (call->is_intrinsic(Call::bitwise_not))
            return call->type.is_bool() ? !args[0] : args[0] ^ cast(call->type, Expr(int64_t{-1}));
        if (call->is_intrinsic(Call::abs)) return lower_abs(args[0]);
        if (call->is_intrinsic(Call::round)) return widened("round_even", args);
        if (call->is_intrinsic(Call::strict_mul)) return widened("multiply_unfused", args);
        // Nothing after this pass reorders arithmetic, and a quotient that is left is printed exactly.
        if (call->is_strict_float_intrinsic()) return unstrictify_float(call);
        for (const auto &[intrinsic, name] : {std::pair{Call::popcount, "count_ones"},
                                              {Call::count_leading_zeros, "count_leading_zeros"},
                                              {Call::count_trailing_zeros, "count_trailing_zeros"}})
            if (call->is_intrinsic(intrinsic))
                return cast(call->type, primitive(name, {as_unsigned(args[0])}));
        if (call->is_intrinsic(Call::div_round_to_zero)) return primitive("truncating_divide", args);
        if (call->is_intrinsic(Call::mod_round_to_zero))
            return args[0] - args[1] * primitive("truncating_divide", args);
        return expand_intrinsic(call);
    }

    // Halide can write the rest in simpler terms. It gets names for the arguments, which are lowered already.
    Expr expand_intrinsic(const Call *call) const {
        std::map<std::string, Expr> values;
        std::vector<Expr> args = call->args;
        for (Expr &arg : args) {
            if (is_const(arg)) continue;
            const std::string name = unique_name("argument");
            values[name] = std::exchange(arg, Variable::make(arg.type(), name));
        }
        const Expr named = Call::make(call->type, call->name, args, call->call_type);
        const auto *plain = named.as<Call>();
        const Expr expanded =
            call->is_intrinsic(Call::mux)    ? lower_mux(plain)
            : call->is_intrinsic(Call::lerp) ? lower_lerp(call->type, args[0], args[1], args[2], Target())
            : call->is_intrinsic(Call::extract_bits) ? lower_extract_bits(plain)
            : call->is_intrinsic(Call::concat_bits)  ? lower_concat_bits(plain)
            : call->is_intrinsic(Call::absd)
                ? cast(call->type, max(args[0], args[1])) - cast(call->type, min(args[0], args[1]))
                : lower_intrinsic(plain);
        return expanded.defined() ? with_values(lower(substitute_in_all_lets(expanded)), values) : Expr();
    }

    // A negative amount shifts the other way.
    static Expr lower_shift(const Call *shift) {
        const Expr &x = shift->args[0], &by = shift->args[1];
        if (!by.type().is_int() || is_positive_const(by)) return shift;
        const auto shifted = [&](bool left, const Expr &amount) {
            return Call::make(x.type(), left ? Call::shift_left : Call::shift_right, {x, as_unsigned(amount)},
                              Call::PureIntrinsic);
        };
        const bool left = shift->is_intrinsic(Call::shift_left);
        return lazy_choice(by >= 0, shifted(left, by), shifted(!left, -by));
    }

    static Expr lower_abs(const Expr &x) {
        if (x.type().is_float()) return widened(x.type().bits() == 64 ? "magnitude" : "float_abs", {x});
        return x.type().is_uint() ? x : Select::make(x < 0, 0 - as_unsigned(x), as_unsigned(x));
    }
};

}  // namespace

void lower_arithmetic(Program &program) {
    const auto lower = [&](Expr &e, const std::string &func) {
        if (e.defined()) e = with_lets(Lowerer(func, program.directives.find(func).exact_division).lower(e));
    };
    for (Ops *section : program.sections())
        change_each_op(*section, [&](Op &op) {
            const std::string func = program.func_of(op);
            for (Expr *e : op.expressions()) lower(*e, func);
            lower(op.step, func);
        });
    lower(program.steps, "");  // which cannot fail, since a loop has it as its end
}

}  // namespace halation::tile
