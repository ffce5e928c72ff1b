// What the IR's names mean at one place in the emitted source. A Scope never changes: saying more makes a new
// one, which lasts as long as the loop whose variable it knows.
//
// Emitted code has `lane`, `warp`, `shared` and `step` at hand. A register tile is an array named after it,
// with its dimensions in reverse.
#pragma once
#include "generators/backend/compile.h"

namespace halation::tile {

class Scope {
public:
    Scope(const Program &program, const Binding &binding) : program_(&program), binding_(&binding) {}

    const Program &program() const { return *program_; }
    const Tile &tile(const std::string &name) const { return program_->tiles.at(name); }
    std::string bound(const std::string &input) const { return (*binding_)(input); }

    // ---- Narrower scopes ----

    Scope with(const std::string &variable, const std::string &source) const;
    Scope at_coordinate(const Axis &axis, const std::string &coordinate) const;
    // Only here can register tiles be read along the axis.
    Scope at_register(const Axis &axis, const std::string &reg) const;

    // ---- Expressions: scope.cpp ----

    std::string print(const Expr &e) const;
    std::string coordinate(const Axis &axis) const { return print(variable(axis.name)); }
    // The element of a tile at the current place along the given axes.
    std::string element(const std::string &name, const Axes &axes) const;
    // Which register, along one dimension, a read of a register tile takes.
    std::string register_of(const Call *read, size_t dimension) const;

    // ---- Global memory: address.cpp ----

    std::string data_of(const Halide::Parameter &buffer, bool writable = false) const;
    // In elements, over the dimensions whose index `wanted` accepts.
    std::string offset_in(const Halide::Parameter &buffer, const std::vector<Expr> &at,
                          const std::function<bool(const Expr &)> &wanted) const;
    std::string address_of(const Call *load) const;

    // ---- Shared memory, for the current step: address.cpp ----

    std::string stage_of(const Tile &tile) const;
    // `row` is ignored if the tile has one dimension. `column` counts elements along the inner one.
    std::string shared_address(const Tile &tile, const std::string &row, const std::string &column) const;
    std::string shared_element(const Tile &tile, const std::vector<std::string> &coordinates) const;
    std::string shared_element(const Tile &tile, const Axes &axes) const;
    // How many times the producer had filled the tile before this step.
    std::string fills(const Tile &tile) const;
    std::string ring_barrier(const Tile &tile, bool empty) const;

private:
    const Program *program_;
    const Binding *binding_;
    std::map<std::string, std::string> values_{{"step", "step"}, {"warp", "int32_t(warp)"}};
    std::map<std::string, std::pair<Axis, std::string>> registers_;

    std::string print_variable(const Halide::Internal::Variable *variable) const;
    std::string print_widened(const Expr &e) const;
    std::string print_cast(Type to, const Expr &from) const;
    std::string print_operator(Type type, const Expr &a, const std::string &symbol, const Expr &b) const;
    std::string print_extreme(const char *name, const Expr &a, const Expr &b) const;
    std::string print_division(const Expr &a, const Expr &b, bool remainder) const;
    std::string print_lets(Expr e) const;
    std::string print_call(const Call *call) const;
    std::string print_read(const Call *read) const;
};

std::string type_name(Type type);
std::string array_name(const std::string &tile);
inline bool is_short_float(Type type) { return type.is_float() && type.bits() == 16; }

}  // namespace halation::tile
