// Halide expressions as C++.
#include <regex>

#include "generators/backend/printer.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

bool is_short_float(Type type) { return type.is_float() && type.bits() == 16; }

// True of a 16-bit integer whose high byte is known to be 0.
bool is_byte(const Expr &e) {
    if (e.type() != Halide::UInt(16)) return false;
    if (const Call *mask = Call::as_intrinsic(e, {Call::bitwise_and}))
        return is_byte(mask->args[0]) || is_byte(mask->args[1]);
    const auto *widened = e.as<Cast>();
    return widened != nullptr && widened->value.type() == Halide::UInt(8);
}

std::string float_literal(double value) {
    const auto single = static_cast<float>(value);
    if (!std::isfinite(single)) return text("bit_cast<float>(", reinterpret_bits<uint32_t>(single), "U)");
    std::ostringstream digits;
    digits << std::showpoint;
    digits.precision(9);
    digits << single;
    return text("(", digits.str(), "F)");
}

}  // namespace

std::string type_name(Type type) {
    if (type.is_bool()) return "bool";
    if (is_short_float(type)) return type.is_bfloat() ? "bf16" : "f16";
    if (type.is_float()) return type.bits() == 32 ? "float" : "double";
    return text(type.is_uint() ? "uint" : "int", type.bits(), "_t");
}

std::string array_name(const std::string &tile) { return tile + "_"; }

void Printer::begin(const Op &op) {
    func_ = op.tile;
    places_.clear();
    step_ = "step";
    if (op.step.defined()) step_ = print(op.step);
}

void Printer::at_register(const Axis &axis, const std::string &reg) {
    const std::string index = "(" + reg + ")";
    places_[axis.name] = {text("int32_t(", axis.layout.warp.of("warp"), " + ", axis.layout.lane.of("lane"),
                               " + ", axis.layout.offset(index), ")"),
                          reg};
}

void Printer::at_coordinate(const Axis &axis, const std::string &coordinate) {
    places_[axis.name] = {"int32_t(" + coordinate + ")", ""};
}

void Printer::each_register(const std::vector<Axis> &axes, size_t first, size_t end) {
    for (size_t n = end; n > first; n--) {
        const Axis &axis = axes[n - 1];
        n == 1 ? along_row("r0", axis, 1) : unrolled(text("r", n - 1), axis.layout.registers());
        at_register(axis, text("r", n - 1));
    }
}

void Printer::along_row(const std::string &variable, const Axis &axis, int step) {
    const int registers = axis.layout.registers();
    open("TILE_UNROLL for (int ", variable, " = ", slice.empty() ? "0" : slice, "; ", variable, " < ",
         slice.empty() ? text(registers) : text("minimum(", slice, " + ", kSlice, ", ", registers, ")"), "; ",
         variable, " += ", step, ")");
}

std::string Printer::print(const Expr &e) {
    if (const auto *n = e.as<IntImm>())
        return e.type().bits() == 32 ? text("(", n->value, ")")
                                     : text(type_name(e.type()), "(", n->value, ")");
    if (const auto *n = e.as<UIntImm>()) return text(type_name(e.type()), "(", n->value, "U)");
    if (const auto *n = e.as<FloatImm>())
        return is_short_float(e.type()) ? text("round_to<", type_name(e.type()), ">", float_literal(n->value))
                                        : float_literal(n->value);
    if (const auto *n = e.as<Variable>()) return print_variable(n);
    if (const auto *n = e.as<Cast>()) return print_cast(e.type(), n->value);
    if (const auto *n = e.as<Reinterpret>())
        return text("bit_cast<", type_name(e.type()), ">(", print(n->value), ")");
    if (const auto *n = e.as<Add>()) return print_arithmetic(e.type(), n->a, "+", n->b);
    if (const auto *n = e.as<Sub>()) return print_arithmetic(e.type(), n->a, "-", n->b);
    if (const auto *n = e.as<Mul>()) return print_arithmetic(e.type(), n->a, "*", n->b);
    if (const auto *n = e.as<EQ>()) return print_arithmetic(e.type(), n->a, "==", n->b);
    if (const auto *n = e.as<NE>()) return print_arithmetic(e.type(), n->a, "!=", n->b);
    if (const auto *n = e.as<LT>()) return print_arithmetic(e.type(), n->a, "<", n->b);
    if (const auto *n = e.as<LE>()) return print_arithmetic(e.type(), n->a, "<=", n->b);
    if (const auto *n = e.as<GT>()) return print_arithmetic(e.type(), n->a, ">", n->b);
    if (const auto *n = e.as<GE>()) return print_arithmetic(e.type(), n->a, ">=", n->b);
    // Halide's logic is not lazy, and branches would cost more than they save.
    if (const auto *n = e.as<And>()) return print_arithmetic(e.type(), n->a, "&", n->b);
    if (const auto *n = e.as<Or>()) return print_arithmetic(e.type(), n->a, "|", n->b);
    if (const auto *n = e.as<Not>()) return "!" + print(n->a);
    if (const auto *n = e.as<Min>()) return text("minimum(", print(n->a), ", ", print(n->b), ")");
    if (const auto *n = e.as<Max>()) return text("maximum(", print(n->a), ", ", print(n->b), ")");
    if (const auto *n = e.as<Div>(); n != nullptr && e.type() == Halide::Float(32))
        return text("(", print(n->a), " * reciprocal(", print(n->b), "))");
    // Halide writes a shift by a constant as a division.
    if (const auto *n = e.as<Div>(); n != nullptr && e.type().is_uint() && is_positive_const(n->b))
        return print_arithmetic(e.type(), n->a, "/", n->b);
    if (const auto *n = e.as<Div>()) return text("divide_down(", print(n->a), ", ", print_divisor(n->b), ")");
    if (const auto *n = e.as<Mod>()) return text("modulo(", print(n->a), ", ", print_divisor(n->b), ")");
    if (e.as<Let>() != nullptr) return print(substitute_in_all_lets(e));
    if (const std::optional<Choice> choice = as_choice(e))
        return text("(", print(choice->condition), " ? ", print(choice->if_true), " : ",
                    print(choice->if_false), ")");
    if (const auto *call = e.as<Call>()) return print_call(call);
    refuse(func_, "the tile back end cannot print ", e);
}

std::string Printer::print_divisor(const Expr &divisor) {
    const auto *input = divisor.as<Variable>();
    const bool declared_positive = input != nullptr && input->param.defined() && !input->param.is_buffer() &&
                                   input->param.min_value().defined() &&
                                   is_positive_const(input->param.min_value());
    if (divisor.type() != Halide::Int(32) || !(declared_positive || can_prove(divisor > 0)))
        refuse(func_, "a divisor must be a 32-bit integer that is known to be positive, unlike ", divisor);
    return declared_positive ? binding(input->name) : print(divisor);
}

std::string Printer::print_variable(const Variable *variable) {
    if (variable->name == "step") return step_;
    if (variable->name == "warp") return "int32_t(warp)";
    if (const auto place = places_.find(variable->name); place != places_.end())
        return place->second.coordinate;
    std::smatch parts;
    if (std::regex_match(variable->name, parts, std::regex(R"((.*)\.(extent|stride)\.(\d))")))
        return text("int32_t(", binding(plain_name(parts[1])), ".", parts[2], "[", parts[3], "])");
    if (!variable->param.defined() || variable->param.is_buffer())
        refuse(func_, "it depends on ", variable->name, ", which is not an input");
    return text(type_name(variable->type), "(", binding(variable->name), ")");
}

std::string Printer::print_cast(Type to, const Expr &from) {
    const std::string value = is_short_float(from.type()) ? text("to_float(", print(from), ")") : print(from);
    if (is_short_float(to)) return text("round_to<", type_name(to), ">(float(", value, "))");
    return is_short_float(from.type()) && to == Halide::Float(32) ? value
                                                                  : text(type_name(to), "(", value, ")");
}

std::string Printer::print_arithmetic(Type type, const Expr &a, const std::string &symbol, const Expr &b) {
    const auto widened = [&](const Expr &e) {
        return is_short_float(e.type()) ? print_cast(Halide::Float(32), e) : print(e);
    };
    const std::string result = text("(", widened(a), " ", symbol, " ", widened(b), ")");
    if (is_short_float(type)) return text("round_to<", type_name(type), ">", result);
    return type.bits() < 32 ? type_name(type) + result : result;
}

std::string Printer::print_call(const Call *call) {
    const std::vector<Expr> &args = call->args;
    if (as_tile_read(call) != nullptr) return print_read(call);
    if (call->call_type == Call::Image)
        return text(peeks ? "peek_global<" : "load_global<", type_name(call->type), ">(",
                    address_in(call->param, args, call->type, false), ")");
    static const std::map<std::string, std::string> kOperators{{"bitwise_and", "&"},
                                                               {"bitwise_or", "|"},
                                                               {"bitwise_xor", "^"},
                                                               {"shift_left", "<<"},
                                                               {"shift_right", ">>"}};
    if (const auto found = kOperators.find(call->name); found != kOperators.end())
        return print_arithmetic(call->type, args[0], found->second, args[1]);
    if (call->name == "from_e4m3") {
        const std::string type = type_name(call->type);
        return text("half_of<", type, ">(from_e4m3(", type, "{}, ", print(args[0]), ", 0, 1), 0)");
    }
    if (call->name == "abs" && args[0].type().is_int())
        return text(type_name(call->type), "(maximum(", print(args[0]), ", -", print(args[0]), "))");
    // In these patterns, $n is argument n.
    static const std::map<std::string, std::string> kFloatFunctions{
        {"fast_exp2", "fast_exp2($0)"},
        {"exp_f32", "fast_exp2($0 * 1.44269504F)"},
        {"log_f32", "(fast_log2($0) * 0.693147181F)"},
        {"sqrt_f32", "fast_exp2(fast_log2($0) * 0.5F)"},
        {"abs", "float_abs($0)"},
        {"round", "round_even($0)"},
        {"strict_div", "divide_exactly($0, $1)"},
        {"strict_max", "maximum($0, $1)"},
        {"strict_min", "minimum($0, $1)"},
        {"multiply_add", "($0 * $1 + $2)"},
        {"neg_inf_f32", "bit_cast<float>(0xFF800000U)"},
        {"inf_f32", "bit_cast<float>(0x7F800000U)"}};
    const auto found = kFloatFunctions.find(call->name);
    if (found == kFloatFunctions.end() || call->type != Halide::Float(32))
        refuse(func_, "the tile back end has no ", call->type, " function ", call->name);
    std::string result = found->second;
    for (size_t n = args.size(); n > 0; n--)
        result.replace(result.find(text("$", n - 1)), 2, print(args[n - 1]));
    return result;
}

std::string Printer::print_read(const Call *read) {
    if (!tile_value_.empty()) return tile_value_;
    const Tile &tile = program.tiles.at(tile_name(read));
    std::vector<std::string> coordinates, registers;
    for (const Expr &arg : read->args) {
        const Place &place = places_.at(arg.as<Variable>()->name);
        coordinates.push_back(place.coordinate);
        registers.push_back(place.reg);
    }
    if (tile.shared)
        return text("load_shared<", type_name(tile.type), ">(", shared_element(tile, coordinates), ")");
    std::string name = array_name(tile.name);
    if (tile.packed)
        return text("half_of<", type_name(tile.type), ">(", name, "[", registers[1], "][(", registers[0],
                    ") / 2], (", registers[0], ") % 2)");
    for (auto reg = registers.rbegin(); reg != registers.rend(); ++reg) name += "[" + *reg + "]";
    return name;
}

std::string Printer::element(const std::string &tile, const std::vector<Axis> &axes) {
    return print(own_element(program.tiles.at(tile), axes));
}

std::string Printer::print_pair(const Expr &e, const Axis &axis, const std::string &low,
                                const std::string &high) {
    if (const Call *read = as_tile_read(e);
        read != nullptr && program.tiles.at(tile_name(read)).packed && axis.layout.offset(1) == 1)
        return text(array_name(tile_name(read)), "[", places_.at(read->args[1].as<Variable>()->name).reg,
                    "][(", low, ") / 2]");
    const auto *rounded = e.as<Cast>();
    const bool rounds =
        rounded != nullptr && is_short_float(e.type()) && rounded->value.type() == Halide::Float(32);
    // A choice that is the same all along the axis is made once for the pair.
    if (const auto *choice = rounds ? rounded->value.as<Select>() : nullptr;
        choice != nullptr && is_const_zero(choice->true_value) &&
        !expr_uses_var(choice->condition, axis.name))
        return text("(", print_pair(Cast::make(e.type(), choice->false_value), axis, low, high), " & (",
                    print(choice->condition), " ? 0U : ~0U))");
    std::string pair = rounds ? text("round_pair(", type_name(e.type()), "{}, ") : "join(";
    for (const std::string *reg : {&low, &high}) {
        at_register(axis, *reg);
        pair += print(rounds ? rounded->value : e) + (reg == &low ? ", " : ")");
    }
    return pair;
}

std::string Printer::print_converted(const Expr &e, const std::string &word, const std::string &low,
                                     const std::string &high) {
    const std::vector<const Call *> reads = tile_reads(e);
    if (reads.empty()) return text("join(", print(e), ", ", print(e), ")");
    const auto both = [&](const Expr &part) { return print_converted(part, word, low, high); };
    if (as_tile_read(e) != nullptr) return word;
    if (const auto *same_bits = e.as<Reinterpret>()) return both(same_bits->value);
    if (const auto *product = e.as<Mul>(); product != nullptr && e.type().is_float())
        return text("multiply_pairs(", type_name(e.type()), "{}, ", both(product->a), ", ", both(product->b),
                    ")");
    if (const Call *mask = Call::as_intrinsic(e, {Call::bitwise_and}))
        return text("(", both(mask->args[0]), " & ", both(mask->args[1]), ")");
    if (const auto *call = e.as<Call>();
        call != nullptr && call->name == "from_e4m3" && as_tile_read(call->args[0]) != nullptr)
        return text("from_e4m3(", type_name(e.type()), "{}, ", word, ", ", low, ", ", high, ")");
    if (const auto *choice = e.as<Select>())
        if (const auto *same = choice->condition.as<EQ>();
            same != nullptr && is_byte(same->a) && is_byte(same->b))
            return text("blend(equal_halves(", both(same->a), ", ", both(same->b), "), ",
                        both(choice->true_value), ", ", both(choice->false_value), ")");
    if (const Call *shift = Call::as_intrinsic(e, {Call::shift_left});
        shift != nullptr && tile_reads(shift->args[1]).empty())
        return text("(shift_by_multiplying(", both(shift->args[0]), ", ", print(shift->args[1]),
                    ") & (0xFFFFU << ", print(shift->args[1]), " << 16 | 0xFFFFU))");
    if (const auto *widened = e.as<Cast>(); widened != nullptr && !e.type().is_float()) {
        const auto *byte = widened->value.as<Cast>();
        if (widened->value.type().bits() == 16 && !widened->value.type().is_float())
            return both(widened->value);
        if (byte != nullptr && byte->type == Halide::Int(8) && as_tile_read(byte->value) != nullptr)
            return text("extend_bytes(", word, ", ", low, ", ", high, ")");
    }
    // No instruction does this to a pair, so do it to each element.
    const Type stored = reads[0]->type;
    std::string pair = "join(";
    for (const int half : {0, 1}) {
        tile_value_ = stored.bits() == 16
                          ? text("half_of<", type_name(stored), ">(", word, ", ", half, ")")
                          : text(type_name(stored), "(", word, " >> 8 * (", half == 0 ? low : high, "))");
        pair += print(e) + (half == 0 ? ", " : ")");
    }
    tile_value_.clear();
    return pair;
}

}  // namespace halation::tile
