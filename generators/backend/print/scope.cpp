// Halide expressions as C++.
#include "generators/backend/print/scope.h"

#include <regex>

#include "generators/backend/ir/conversion.h"
#include "generators/backend/ir/registers.h"

namespace halation::tile {
namespace ir = Halide::Internal;

namespace {

std::string float_literal(double value, Type type) {
    const auto single = static_cast<float>(value);
    if (type.bits() == 64)
        return text("bit_cast<double>(uint64_t(", ir::reinterpret_bits<uint64_t>(value), "U))");
    std::ostringstream digits;
    digits << std::showpoint;
    digits.precision(9);
    digits << single;
    const std::string literal = std::isfinite(single)
                                    ? text("(", digits.str(), "F)")
                                    : text("bit_cast<float>(", ir::reinterpret_bits<uint32_t>(single), "U)");
    return type.bits() == 16 ? text("round_to<", type_name(type), ">(", literal, ")") : literal;
}

std::string integer_literal(int64_t value, Type type) {
    // C++ has no negative literals, and the lowest value's opposite does not fit its type.
    const bool is_lowest =
        type.bits() >= 32 && value < 0 && !type.can_represent(0 - static_cast<uint64_t>(value));
    return text(type.bits() == 32 ? "" : type_name(type), "(",
                is_lowest ? text(value + 1, " - 1") : text(value), ")");
}

}  // namespace

std::string type_name(Type type) {
    if (type.is_bool()) return "bool";
    if (is_short_float(type)) return type.is_bfloat() ? "bf16" : "f16";
    if (type.is_float()) return type.bits() == 32 ? "float" : "double";
    return text(type.is_uint() ? "uint" : "int", type.bits(), "_t");
}

std::string array_name(const std::string &tile) {
    std::string name = std::isdigit(static_cast<unsigned char>(tile[0])) != 0 ? "_" : "";
    for (const unsigned char letter : tile)
        name += std::isalnum(letter) != 0 || letter == '_' ? text(letter) : text("_", int{letter}, "_");
    return name + "_";
}

Scope Scope::with(const std::string &variable, const std::string &source) const {
    Scope inner = *this;
    inner.values_[variable] = source;
    inner.registers_.erase(variable);
    return inner;
}

Scope Scope::at_coordinate(const Axis &axis, const std::string &coordinate) const {
    return with(axis.name, "int32_t(" + coordinate + ")");
}

Scope Scope::at_register(const Axis &axis, const std::string &reg) const {
    const AxisLayout &layout = axis.layout;
    Scope inner = at_coordinate(axis, text(layout.warp.of("warp"), " + ", layout.lane.of("lane"), " + ",
                                           layout.offset("(" + reg + ")")));
    inner.registers_[axis.name] = {axis, reg};
    return inner;
}

std::string Scope::print(const Expr &e) const {
    const Type type = e.type();
    if (const auto *n = e.as<ir::IntImm>()) return integer_literal(n->value, type);
    if (const auto *n = e.as<ir::UIntImm>()) return text(type_name(type), "(", n->value, "U)");
    if (const auto *n = e.as<ir::FloatImm>()) return float_literal(n->value, type);
    if (const auto *n = e.as<ir::Variable>()) return print_variable(n);
    if (const auto *n = e.as<ir::Cast>()) return print_cast(type, n->value);
    if (const auto *n = e.as<ir::Reinterpret>())
        return text("bit_cast<", type_name(type), ">(", print(n->value), ")");
    if (const auto *n = e.as<ir::Add>()) return print_operator(type, n->a, "+", n->b);
    if (const auto *n = e.as<ir::Sub>()) return print_operator(type, n->a, "-", n->b);
    if (const auto *n = e.as<ir::Mul>()) return print_operator(type, n->a, "*", n->b);
    if (const auto *n = e.as<ir::Div>()) return print_division(n->a, n->b, false);
    if (const auto *n = e.as<ir::Mod>()) return print_division(n->a, n->b, true);
    if (const auto *n = e.as<ir::EQ>()) return print_operator(type, n->a, "==", n->b);
    if (const auto *n = e.as<ir::NE>()) return print_operator(type, n->a, "!=", n->b);
    if (const auto *n = e.as<ir::LT>()) return print_operator(type, n->a, "<", n->b);
    if (const auto *n = e.as<ir::LE>()) return print_operator(type, n->a, "<=", n->b);
    if (const auto *n = e.as<ir::GT>()) return print_operator(type, n->a, ">", n->b);
    if (const auto *n = e.as<ir::GE>()) return print_operator(type, n->a, ">=", n->b);
    // Halide's logic is not lazy, and branches would cost more than they save.
    if (const auto *n = e.as<ir::And>()) return print_operator(type, n->a, "&", n->b);
    if (const auto *n = e.as<ir::Or>()) return print_operator(type, n->a, "|", n->b);
    if (const auto *n = e.as<ir::Not>()) return "!" + print(n->a);
    if (const auto *n = e.as<ir::Min>()) return print_extreme("minimum", n->a, n->b);
    if (const auto *n = e.as<ir::Max>()) return print_extreme("maximum", n->a, n->b);
    if (e.as<ir::Let>() != nullptr) return print_lets(e);
    if (const std::optional<Choice> choice = as_choice(e))
        return text("(", print(choice->condition), " ? ", print(choice->if_true), " : ",
                    print(choice->if_false), ")");
    if (const auto *call = e.as<Call>()) return print_call(call);
    throw std::logic_error(text("the tile back end cannot print ", e));
}

std::string Scope::print_variable(const ir::Variable *variable) const {
    if (const auto known = values_.find(variable->name); known != values_.end()) return known->second;
    static const std::regex kOfBuffer(R"((.*)\.(extent|stride)\.(\d))");
    if (std::smatch parts; std::regex_match(variable->name, parts, kOfBuffer))
        return text("int32_t(", bound(plain_name(parts[1])), ".", parts[2], "[", parts[3], "])");
    if (!variable->param.defined() || variable->param.is_buffer())
        throw std::logic_error("the tile back end has no value for " + variable->name);
    return text(type_name(variable->type), "(", bound(variable->name), ")");
}

// 16-bit floats are computed with as f32.
std::string Scope::print_widened(const Expr &e) const {
    return is_short_float(e.type()) ? text("to_float(", print(e), ")") : print(e);
}

std::string Scope::print_cast(Type to, const Expr &from) const {
    if (is_short_float(to)) return text("round_to<", type_name(to), ">(float(", print_widened(from), "))");
    if (is_short_float(from.type()) && to == Halide::Float(32)) return print_widened(from);
    // Along a thread's registers, an integer that counts up or down needs converting only once.
    for (const auto &[name, place] : registers_)
        if (const int slope = from.type() == Halide::Int(32) && to == Halide::Float(32) && !loads(from)
                                  ? slope_of(from, place.first).value_or(0)
                                  : 0;
            std::abs(slope) == 1)
            return text("(float(", at_register(place.first, "0").print(from), ") ", slope > 0 ? "+" : "-",
                        " float(", place.first.layout.offset("(" + place.second + ")"), "))");
    return text(type_name(to), "(", print_widened(from), ")");
}

std::string Scope::print_operator(Type type, const Expr &a, const std::string &symbol, const Expr &b) const {
    // C++ would multiply these as ints, which may overflow.
    const char *unsigned_one = type == Halide::UInt(16) && symbol == "*" ? "1U * " : "";
    const std::string result =
        text("(", unsigned_one, print_widened(a), " ", symbol, " ", print_widened(b), ")");
    if (is_short_float(type)) return text("round_to<", type_name(type), ">", result);
    return type.bits() < 32 ? type_name(type) + result : result;
}

std::string Scope::print_extreme(const char *name, const Expr &a, const Expr &b) const {
    const std::string result = text(name, "(", print_widened(a), ", ", print_widened(b), ")");
    return is_short_float(a.type()) ? text("round_to<", type_name(a.type()), ">(", result, ")") : result;
}

namespace {

// True if it is at least an input that is declared not to be negative.
bool is_natural(const Expr &e) {
    if (const auto *larger = e.as<ir::Max>()) return is_natural(larger->a) || is_natural(larger->b);
    const auto *input = e.as<ir::Variable>();
    return input != nullptr && input->param.defined() && !input->param.is_buffer() &&
           input->param.min_value().defined() && ir::as_const_int(input->param.min_value()).value_or(-1) >= 0;
}

}  // namespace

std::string Scope::print_division(const Expr &a, const Expr &b, bool remainder) const {
    const Type type = a.type();
    if (type == Halide::Float(32)) return text("divide_exactly(", print(a), ", ", print(b), ")");
    // Where no digit of a coordinate carries into its quotient, the compiler should see which registers share
    // one.
    const auto *named = a.as<ir::Variable>();
    if (const auto place = named != nullptr ? registers_.find(named->name) : registers_.end();
        place != registers_.end() && !remainder) {
        const auto &[axis, reg] = place->second;
        const auto unit = static_cast<int>(ir::as_const_int(b).value_or(0));
        if (unit > 1 && axis.extent % unit == 0 && axis.layout.part(unit, axis.extent / unit))
            return text("int32_t((", axis.layout.warp.of("warp"), ") / ", unit, " + (",
                        axis.layout.lane.of("lane"), ") / ", unit, " + ", axis.layout.offset("(" + reg + ")"),
                        " / ", unit, ")");
    }
    if (type.is_float() || (type.is_uint() && ir::is_positive_const(b)))
        return print_operator(type, a, remainder ? "%" : "/", b);
    // An input that is declared positive keeps its own type, which may bring a faster way to divide.
    const auto *input = b.as<ir::Variable>();
    const bool declared = input != nullptr && input->param.defined() && !input->param.is_buffer() &&
                          input->param.min_value().defined() &&
                          ir::is_positive_const(input->param.min_value());
    if (type == Halide::Int(32) && declared && is_natural(a))
        return text(remainder ? "modulo_natural(" : "divide_natural(", print(a), ", ", bound(input->name),
                    ")");
    if (type == Halide::Int(32) && (declared || ir::is_positive_const(b)))
        return text(remainder ? "modulo(" : "divide_down(", print(a), ", ",
                    declared ? bound(input->name) : print(b), ")");
    return text(remainder ? "euclidean_modulo(" : "euclidean_divide(", print(a), ", ", print(b), ")");
}

std::string Scope::print_lets(Expr e) const {
    Scope inner = *this;
    std::string source = "[&] { ";
    for (; e.as<ir::Let>() != nullptr; e = Expr(e.as<ir::Let>()->body)) {
        const auto *let = e.as<ir::Let>();
        source += text("const ", type_name(let->value.type()), " ", let->name, " = ", inner.print(let->value),
                       "; ");
        inner = inner.with(let->name, let->name);
    }
    return text(source, "return ", inner.print(e), "; }()");
}

std::string Scope::print_call(const Call *call) const {
    const std::vector<Expr> &args = call->args;
    const std::string type = type_name(call->type);
    if (as_tile_read(call) != nullptr) return print_read(call);
    if (call->call_type == Call::Image) return text("load_global<", type, ">(", address_of(call), ")");
    if (is_native_conversion(call))
        return text("half_of<", type, ">(", call->name, "(", type, "{}, ", print(args[0]), ", 0, 1), 0)");
    static const std::map<std::string, std::string> kOperators{{"bitwise_and", "&"},
                                                               {"bitwise_or", "|"},
                                                               {"bitwise_xor", "^"},
                                                               {"shift_left", "<<"},
                                                               {"shift_right", ">>"}};
    if (const auto found = kOperators.find(call->name); found != kOperators.end())
        return print_operator(call->type, args[0], found->second, args[1]);
    std::string list;
    for (const Expr &arg : args) list += (list.empty() ? "" : ", ") + print(arg);
    return text(call->name, "(", list, ")");
}

std::string Scope::register_of(const Call *read, size_t dimension) const {
    const Tile &source = tile(tile_name(read));
    const Expr &index = read->args[dimension];
    Axes axes;
    for (const auto &[name, place] : registers_) axes.push_back(place.first);
    if (lies_alike(source, dimension, index, axes)) return registers_.at(as_axis(index, axes)->name).second;
    if (source.layout[dimension].is_whole()) return print(index);

    const std::optional<RegisterTable> table = find_registers(source, dimension, index, axes);
    if (!table) throw std::logic_error(text("the tile back end has no register for ", Expr(read)));
    std::string list, combination = "0";
    for (const int reg : table->registers) list += text(list.empty() ? "" : ", ", reg);
    for (auto name = table->axes.rbegin(); name != table->axes.rend(); ++name) {
        const auto &[axis, reg] = registers_.at(*name);
        combination = text("(", combination, ") * ", axis.layout.registers(), " + (", reg, ")");
    }
    return text("nth_of<", list, ">(", combination, ")");
}

std::string Scope::print_read(const Call *read) const {
    const Tile &source = tile(tile_name(read));
    std::vector<std::string> places;
    places.reserve(read->args.size());
    for (size_t n = 0; n < read->args.size(); n++)
        places.push_back(source.shared ? print(read->args[n]) : register_of(read, n));
    if (source.shared)
        return text("load_shared<", type_name(source.type), ">(", shared_element(source, places), ")");
    std::string name = array_name(source.name);
    if (source.packed)
        return text("half_of<", type_name(source.type), ">(", name, "[", places[1], "][(", places[0],
                    ") / 2], (", places[0], ") % 2)");
    for (auto reg = places.rbegin(); reg != places.rend(); ++reg) name += "[" + *reg + "]";
    return name;
}

std::string Scope::element(const std::string &name, const Axes &axes) const {
    return print(own_element(tile(name), axes));
}

}  // namespace halation::tile
