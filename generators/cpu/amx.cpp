#include "generators/cpu/amx.h"

#include <array>
#include <sstream>

namespace halation::cpu {
using namespace Halide;
using namespace Halide::Internal;

namespace {

// A tile register holds 16 rows of 64 bytes. There are eight: four accumulators and two of each operand.
constexpr int kTileRows = 16, kRowBytes = 64, kBlock = 2 * kTileRows;

// The loops of a marked nest, from the inside out, and one of its start.
constexpr std::array<const char *, 4> kInnerLoops{"amx_pair", "amx_k", "amx_n", "amx_m"};
constexpr const char *kStart = "amx_start";

// How an index moves with each of kInnerLoops.
struct Access {
    std::string buffer;
    Expr base;
    std::array<int64_t, kInnerLoops.size()> steps;
};

// How much `e` grows with the variable, if that is plainly a constant.
std::optional<int64_t> slope(const Expr &e, const std::string &variable) {
    if (!expr_uses_var(e, variable)) return 0;
    if (e.as<Variable>() != nullptr) return 1;
    if (const auto *sum = e.as<Add>()) {
        const auto left = slope(sum->a, variable), right = slope(sum->b, variable);
        if (left && right) return *left + *right;
    } else if (const auto *product = e.as<Mul>()) {
        const auto left = slope(product->a, variable), right = as_const_int(product->b);
        if (left && right) return *left * *right;
    }
    return std::nullopt;
}

// The one statement of a nest, with the nest's lets substituted.
struct Nest {
    std::array<const For *, kInnerLoops.size()> loops{};
    Expr index, value;
    std::string func;

    Nest(Stmt body, std::vector<const LetStmt *> lets) {
        const Stmt keep_alive = body;
        while (body.as<Store>() == nullptr) {
            if (const auto *let = body.as<LetStmt>()) {
                lets.push_back(let);
                body = let->body;
            } else if (const auto *loop = body.as<For>()) {
                for (size_t n = 0; n < loops.size(); n++)
                    if (ends_with(loop->name, kInnerLoops.at(n))) loops.at(n) = loop;
                body = loop->body;
            } else {
                throw std::invalid_argument("tile_matmul: its tiles must divide the Func, and hold no other");
            }
        }
        func = body.as<Store>()->name;
        index = body.as<Store>()->index;
        value = body.as<Store>()->value;
        for (auto let = lets.rbegin(); let != lets.rend(); ++let)
            for (Expr *e : {&index, &value}) *e = substitute((*let)->name, (*let)->value, *e);
        value = substitute_in_all_lets(value);
    }

    void require(bool holds, const std::string &what) const {
        if (!holds) throw std::invalid_argument(func.substr(0, func.find('$')) + ": AMX needs " + what);
    }

    int extent(size_t loop) const {
        return static_cast<int>(as_const_int(loops.at(loop)->extent).value_or(0));
    }

    Access access(const std::string &buffer, const Expr &at) const {
        std::ostringstream problem;
        problem << "constant strides, but " << buffer << " is indexed by " << at;
        const auto constant = [&](std::optional<int64_t> number) {
            require(number.has_value(), problem.str());
            return number.value_or(0);
        };
        const auto term = [&](int k) {
            return simplify(substitute(
                {{loops[0]->name, k % 2}, {loops[1]->name, k / 2}, {loops[2]->name, 0}, {loops[3]->name, 0}},
                at));
        };
        const auto distance = [&](int k) { return constant(as_const_int(simplify(term(k) - term(0)))); };
        Access found{buffer,
                     term(0),
                     {distance(1), distance(2), constant(slope(at, loops[2]->name)),
                      constant(slope(at, loops[3]->name))}};
        for (int k = 3; k < kBlock; k++)
            require(distance(k) == k % 2 * found.steps[0] + k / 2 * found.steps[1], problem.str());
        return found;
    }

    Access operand(const Expr &factor) const {
        const auto *widened = factor.as<Cast>();
        const Load *load = widened != nullptr ? widened->value.as<Load>() : nullptr;
        require(load != nullptr && load->type == BFloat(16), "operands that are stored as bf16");
        return access(load->name, load->index);  // NOLINT(clang-analyzer-core.*): require throws
    }
};

Expr short_number(int n) { return make_const(Int(16), n); }

// The arguments that name tile (m, n) of a buffer, whose rows follow inner loop `rows`.
std::vector<Expr> tile_of(const Access &access, int bytes, size_t rows, int m, int n) {
    const int64_t offset = kTileRows * (m * access.steps[3] + n * access.steps[2]);
    return {short_number(kTileRows), short_number(kRowBytes), Variable::make(Handle(), access.buffer),
            (cast<int64_t>(access.base) + make_const(Int(64), offset)) * bytes,
            make_const(Int(64), access.steps.at(rows) * bytes)};
}

// One step of a sum, and what must happen around all its steps.
struct TileCode {
    std::vector<std::string> accumulators;
    std::vector<Stmt> before, after;
    Stmt step = Evaluate::make(0);
};

Type accumulator_type() { return Float(32, kTileRows * kRowBytes / 4); }

TileCode multiply_tiles(const Nest &nest) {
    nest.require(std::count(nest.loops.begin(), nest.loops.end(), nullptr) == 0, "whole tiles");
    const auto *add = nest.value.as<Add>();
    const Mul *product = add == nullptr                ? nullptr
                         : add->a.as<Mul>() != nullptr ? add->a.as<Mul>()
                                                       : add->b.as<Mul>();
    nest.require(product != nullptr, "a sum of products");
    Access a = nest.operand(product->a), b = nest.operand(product->b);  // NOLINT(clang-analyzer-core.*)
    if (a.steps[2] != 0) std::swap(a, b);
    const Access c = nest.access(nest.func, nest.index);
    nest.require(a.steps[0] == 1 && a.steps[1] == 2 && a.steps[2] == 0,
                 a.buffer + " to be dense along the sum");
    nest.require(b.steps[0] == 1 && b.steps[2] == 2 && b.steps[3] == 0, b.buffer + " to be stored in pairs");
    nest.require(c.steps[2] == 1, "its result to be dense along n");

    const Type floats = accumulator_type(), halves = BFloat(16, kTileRows * kRowBytes / 2);
    const Expr whole = Ramp::make(0, 1, floats.lanes()), always = const_true(floats.lanes());
    const auto intrinsic = [](Type type, const char *name, const std::vector<Expr> &arguments) {
        return Call::make(type, name, arguments, Call::Intrinsic);
    };
    const auto operand_name = [](const Access &from, int n) {
        return from.buffer + ".tile" + std::to_string(n);
    };
    const int ns = nest.extent(2) / kTileRows, ms = nest.extent(3) / kTileRows;
    TileCode code;
    Stmt &step = code.step;
    // Built from the inside out. A step loads all its operands first, so each has a register of its own: tile
    // registers are not renamed, and a load into one waits for its readers.
    const auto load = [&](const Access &from, int number, const std::vector<Expr> &tile) {
        step = LetStmt::make(operand_name(from, number), intrinsic(halves, "tile_load", tile), step);
    };
    for (int m = ms - 1; m >= 0; m--) {
        for (int n = ns - 1; n >= 0; n--) {
            const std::string name = code.accumulators.emplace_back(operand_name(c, m * ns + n));
            const Expr held = Load::make(floats, name, whole, {}, {}, always, {});
            const auto assign = [&](const Expr &value) {
                return Store::make(name, value, whole, {}, always, {});
            };
            const Expr rows = short_number(kTileRows), bytes = short_number(kRowBytes);
            const Expr left = Variable::make(halves, operand_name(a, m)),
                       right = Variable::make(halves, operand_name(b, n));
            code.before.insert(code.before.begin(), assign(intrinsic(floats, "tile_zero", {rows, bytes})));
            step = Block::make(
                assign(intrinsic(floats, "tile_matmul", {rows, bytes, bytes, held, left, right})), step);
            std::vector<Expr> stored = tile_of(c, 4, 3, m, n);
            stored.push_back(held);
            code.after.insert(code.after.begin(), Evaluate::make(intrinsic(Int(32), "tile_store", stored)));
        }
    }
    for (int n = ns - 1; n >= 0; n--) load(b, n, tile_of(b, 2, 1, 0, n));
    for (int m = ms - 1; m >= 0; m--) load(a, m, tile_of(a, 2, 3, m, 0));
    return code;
}

// Replaces the nest inside a loop over a sum's steps, and leaves whatever else is computed there.
class UseTilesInSum : public IRMutator {
public:
    Stmt replace(const For *sum) {
        const Stmt steps = For::make(sum->name, sum->min, sum->extent, ForType::Serial, Partition::Never,
                                     sum->device_api, mutate(sum->body));
        if (code_.accumulators.empty()) throw std::invalid_argument(sum->name + ": AMX needs whole tiles");
        Stmt all = Block::make({Block::make(code_.before), steps, Block::make(code_.after)});
        for (const std::string &name : code_.accumulators)
            all = Allocate::make(name, accumulator_type(), MemoryType::AMXTile, {1}, const_true(), all);
        return all;
    }

private:
    using IRMutator::visit;

    Stmt visit(const LetStmt *let) override {
        lets_.push_back(let);
        Stmt changed = IRMutator::visit(let);
        lets_.pop_back();
        return changed;
    }

    Stmt visit(const For *loop) override {
        if (!ends_with(loop->name, kInnerLoops.back())) return IRMutator::visit(loop);
        code_ = multiply_tiles(Nest(loop, lets_));
        return code_.step;
    }

    std::vector<const LetStmt *> lets_;
    TileCode code_;
};

class UseTiles : public IRMutator {
public:
    explicit UseTiles(bool available) : available_(available) {}

private:
    using IRMutator::visit;

    Stmt visit(const For *loop) override {
        if (ends_with(loop->name, kStart)) return Evaluate::make(0);
        if (ends_with(loop->name, kInnerLoops.back()))
            throw std::invalid_argument(loop->name.substr(0, loop->name.find_first_of("$.")) +
                                        ": AMX needs a sum of more than 32 terms");
        if (!ends_with(loop->name, kTileSumLoop)) return IRMutator::visit(loop);
        if (!available_)
            throw std::invalid_argument(loop->name.substr(0, loop->name.find_first_of("$.")) +
                                        ": tile_matmul needs the amx target");
        return UseTilesInSum().replace(loop);
    }

    bool available_;
};

}  // namespace

void tile_matmul(Func f, const Var &n, int n_extent, const Var &m, const RVar &k, int m_extent) {
    if (!is_const_zero(f.value())) throw std::invalid_argument(f.name() + ": tile_matmul starts from 0");
    const RVar pair(kInnerLoops[0]), inner_k(kInnerLoops[1]), sum(kTileSumLoop);
    const Var inner_n(kInnerLoops[2]), inner_m(kInnerLoops[3]);
    f.rename(n, Var(kStart));
    Stage update = f.update();
    update.split(k, sum, inner_k, kBlock).split(inner_k, inner_k, pair, 2);
    update.split(n, n, inner_n, n_extent % kBlock == 0 ? kBlock : kTileRows).split(m, m, inner_m, m_extent);
    update.reorder(pair, inner_k, inner_n, inner_m, sum, n, m);
}

Stmt use_amx_tiles(const Stmt &body, const Isa &isa) { return UseTiles(isa.amx).mutate(body); }

}  // namespace halation::cpu
