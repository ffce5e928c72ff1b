// Accepts a loop nest in which every stage is whole loops over a tile of constant size, and at most one
// loop has other stages inside it. Refuses splits, vector and parallel loops, shifted reads, and
// loops over a part of a tile.
#include "generators/backend/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// Where a Func's realization starts, and which of its dimensions its tile keeps.
struct Window {
    std::vector<Expr> mins;
    std::vector<int> kept;
};

int constant_extent(const Expr &extent, const std::string &func) {
    const auto value = as_const_int(simplify(extent));
    if (!value) refuse(func, "its tile has an extent that is not constant: ", extent);
    return static_cast<int>(*value);
}

// The term that `value` adds to, or takes the maximum with, the tile's own element.
template <class Node>
Expr term_of(const Expr &value, const std::string &tile) {
    const auto *node = value.as<Node>();
    if (node == nullptr) return {};
    if (is_read_of(node->a, tile)) return node->b;
    return is_read_of(node->b, tile) ? node->a : Expr();
}

// Threads hold a tile by its dimensions, so each must be met by a loop of its own that covers all of it.
void expect_whole_loops(const std::string &func, const char *access, const Tile &tile,
                        const std::vector<Expr> &coordinates, std::vector<Axis> loops) {
    for (size_t n = 0; n < coordinates.size(); n++) {
        const auto *variable = coordinates[n].as<Variable>();
        const auto loop = std::find_if(loops.begin(), loops.end(), [&](const Axis &axis) {
            return variable != nullptr && axis.name == variable->name;
        });
        if (loop == loops.end())
            refuse(func, "it ", access, " ", tile.name, " at ", coordinates[n],
                   ", which is not one of its own loops; each dimension must be one whole loop");
        if (loop->extent != tile.extents[n])
            refuse(func, "it ", access, " ", loop->extent, " of the ", tile.extents[n],
                   " elements along dimension ", n, " of ", tile.name,
                   "; a loop must cover the whole tile, so choose a part with select");
        loops.erase(loop);
    }
}

class Reader : public IRVisitor {
public:
    Reader(const LoopNest &nest, Program &program)
        : nest_(nest), program_(program), section_(&program.before) {}

private:
    const LoopNest &nest_;
    Program &program_;
    std::vector<Op> *section_;
    std::map<std::string, Expr> values_;  // of lets and loop variables, fully expanded
    std::map<std::string, Window> windows_;
    std::vector<const For *> loops_;  // around the stage being read, outermost first
    Expr where_;

    Expr expand(const Expr &e) const { return substitute(values_, substitute_in_all_lets(e)); }

    // Replaces reads of Funcs with reads of tiles.
    class ToTileReads : public IRMutator {
    public:
        ToTileReads(Reader &reader, const Op &op) : reader_(reader), func_(op.tile), axes_(op.axes) {}

    private:
        Reader &reader_;
        std::string func_;
        std::vector<Axis> axes_;

        using IRMutator::visit;
        Expr visit(const Call *op) override {
            if (op->name == kOpaque) return mutate(op->args[0]);
            if (op->name == kPreviousStep) {
                const std::string scan = op->args[0].as<StringImm>()->value;
                return read(scan, plain_name(scan) + "_before", {op->args.begin() + 1, op->args.end()});
            }
            return op->call_type == Call::Halide ? read(op->name, plain_name(op->name), op->args)
                                                 : IRMutator::visit(op);
        }
        Expr read(const std::string &realized, const std::string &tile, const std::vector<Expr> &args) {
            if (reader_.windows_.count(realized) == 0)
                refuse(func_, "it reads ", tile, ", which has no tile here");
            const std::vector<Expr> coordinates = reader_.coordinates(realized, args);
            const Tile &source = reader_.program_.tiles.at(tile);
            expect_whole_loops(func_, "reads", source, coordinates, axes_);
            return read_tile(source, coordinates);
        }
    };

    std::vector<Expr> coordinates(const std::string &realized, const std::vector<Expr> &args) const {
        const Window &window = windows_.at(realized);
        std::vector<Expr> kept;
        kept.reserve(window.kept.size());
        for (const int n : window.kept) kept.push_back(simplify(args[n] - window.mins[n]));
        return kept;
    }

    static std::vector<Axis> axes_of(const Tile &tile) {
        std::vector<Axis> axes;
        axes.reserve(tile.extents.size());
        for (const int extent : tile.extents) axes.push_back({text("x", axes.size()), extent, {}});
        return axes;
    }

    using IRVisitor::visit;

    void visit(const LetStmt *op) override {
        values_[op->name] = expand(op->value);
        op->body.accept(this);
    }

    void visit(const Realize *op) override {
        const LoweredFunc &func = nest_.funcs.at(op->name);
        Tile tile = make_tile(op, func);
        if (!program_.tiles.emplace(tile.name, tile).second)
            refuse(tile.name,
                   "two tiles have this name; compute a Func in one place, and name each differently");
        if (!func.scan_start.defined()) return op->body.accept(this);

        if (!tile.per_step) refuse(tile.name, "a carried scan must be computed inside its consumer's loop");
        Tile before = tile;
        before.name += "_before";
        before.per_step = false;
        before.directives.speculation.reset();
        program_.tiles[before.name] = before;
        Op keep(Kind::map, before.name);
        keep.axes = axes_of(tile);
        keep.value = ToTileReads(*this, keep).mutate(func.scan_start);
        program_.before.push_back(keep);
        op->body.accept(this);
        std::vector<Expr> everywhere;
        for (const Axis &axis : keep.axes) everywhere.push_back(axis_variable(axis.name));
        keep.value = read_tile(tile, everywhere);
        section_->push_back(keep);
    }

    Tile make_tile(const Realize *op, const LoweredFunc &func) {
        Tile tile;
        tile.name = plain_name(op->name);
        if (op->types.size() != 1) refuse(tile.name, "a tile cannot hold a Tuple");
        tile.type = op->types[0];
        tile.shared = op->memory_type == Halide::MemoryType::GPUShared;
        tile.per_step = section_ == &program_.body;
        tile.depth = func.ring_depth;
        tile.from_producer = func.async;
        tile.directives = program_.directives.find(tile.name);
        const std::map<int, Spread> spreads = std::exchange(tile.directives.spreads, {});
        Window &window = windows_[op->name];
        for (int n = 0; n < static_cast<int>(op->bounds.size()); n++) {
            window.mins.push_back(expand(op->bounds[n].min));
            const int extent = constant_extent(expand(op->bounds[n].extent), tile.name);
            if (extent == 1) continue;
            const int dimension = static_cast<int>(tile.extents.size());
            if (func.function.schedule().storage_dims()[0].var == func.function.args()[n])
                tile.inner = dimension;
            if (spreads.count(n) != 0) tile.directives.spreads[dimension] = spreads.at(n);
            window.kept.push_back(n);
            tile.extents.push_back(extent);
        }
        if (tile.shared && tile.extents.size() > 2)
            refuse(tile.name, "a shared tile has at most two dimensions");
        if (!tile.shared && (tile.depth > 1 || tile.from_producer))
            refuse(tile.name, "ring_buffer and async need store_in(MemoryType::GPUShared)");
        return tile;
    }

    // True if nothing but loops, lets and conditions stands between the statement and one store.
    static bool is_stage(Stmt s) {
        while (s.as<Provide>() == nullptr) {
            if (const auto *loop = s.as<For>())
                s = loop->body;
            else if (const auto *let = s.as<LetStmt>())
                s = let->body;
            else if (const auto *condition = s.as<IfThenElse>())
                s = condition->then_case;
            else
                return false;
        }
        return true;
    }

    void visit(const For *op) override {
        const std::string func = plain_name(op->name.substr(0, op->name.find('.')));
        if (op->for_type != ForType::Serial)
            refuse(func, "loop ", op->name,
                   " is not serial; tile_matmul and spread deal out a tile's elements");
        if (is_const(simplify(expand(op->extent))) && is_stage(op->body)) {
            values_[op->name] = simplify(expand(op->min) + axis_variable(op->name + ".axis"));
            loops_.push_back(op);
            op->body.accept(this);
            loops_.pop_back();
            return;
        }
        if (!loops_.empty())
            refuse(func, "loop ", op->name, " must be outermost, as its extent is not constant");
        if (section_ != &program_.before)
            refuse(func, "loop ", op->name, " would be a second serial loop; join loops with compute_with");
        program_.steps = simplify(expand(op->extent));
        values_[op->name] = simplify(expand(op->min) + step_variable());
        section_ = &program_.body;
        op->body.accept(this);
        section_ = &program_.after;
    }

    void visit(const IfThenElse *op) override {
        const Expr outer = where_, condition = expand(op->condition);
        // Halide guards each of several fused stages with its own bounds, which here are the loop's.
        Scope<Interval> steps;
        if (section_ == &program_.body) steps.push("step", Interval(0, program_.steps - 1));
        if (!can_prove(and_condition_over_domain(condition, steps)))
            where_ = outer.defined() ? outer && condition : condition;
        if (op->else_case.defined())
            throw ScheduleError(text("cannot schedule a specialization on ", condition));
        op->then_case.accept(this);
        where_ = outer;
    }

    void visit(const Provide *provide) override {
        Op op(Kind::map, plain_name(provide->name));
        const bool is_output = windows_.count(provide->name) == 0;
        const std::map<std::string, Expr> renamed = name_axes(provide, is_output, op);
        ToTileReads to_tile_reads(*this, op);
        const auto convert = [&](const Expr &e) {
            return to_tile_reads.mutate(substitute(renamed, expand(e)));
        };
        op.value = convert(provide->values[0]);
        if (is_output) {
            op.kind = Kind::store;
            op.buffer = nest_.funcs.at(provide->name).function.output_buffers()[0];
            for (const Expr &index : provide->args) op.at.push_back(convert(index));
            op.where = where_.defined() ? convert(where_) : const_true();
        } else {
            if (where_.defined())
                refuse(op.tile, "only an output can be written under a condition: ", where_);
            classify(op);
        }
        section_->push_back(op);
    }

    std::map<std::string, Expr> name_axes(const Provide *provide, bool is_output, Op &op) const {
        std::vector<Axis> loops;  // innermost first
        for (auto loop = loops_.rbegin(); loop != loops_.rend(); ++loop)
            loops.push_back({(*loop)->name + ".axis", constant_extent(expand((*loop)->extent), op.tile), {}});
        std::map<std::string, Expr> renamed;
        if (!is_output) {
            op.axes = axes_of(program_.tiles.at(op.tile));
            std::vector<Expr> args;
            args.reserve(provide->args.size());
            for (const Expr &arg : provide->args) args.push_back(expand(arg));
            const std::vector<Expr> written = coordinates(provide->name, args);
            expect_whole_loops(op.tile, "writes", program_.tiles.at(op.tile), written, loops);
            for (size_t n = 0; n < written.size(); n++)
                renamed[written[n].as<Variable>()->name] = axis_variable(op.axes[n].name);
        }
        for (const Axis &loop : loops) {
            if (renamed.count(loop.name) != 0) continue;
            op.axes.push_back({text("x", op.axes.size()), loop.extent, {}});
            renamed[loop.name] = axis_variable(op.axes.back().name);
        }
        return renamed;
    }

    void classify(Op &op) const {
        const Tile &tile = program_.tiles.at(op.tile);
        if (op.axes.size() == tile.extents.size()) {
            if (tile.shared && tile_reads(op.value).empty()) op.kind = Kind::copy;
            if (op.kind != Kind::copy && (tile.depth > 1 || tile.from_producer))
                refuse(op.tile, "ring_buffer and async are for copies of an input");
            return;
        }
        const Expr summand = term_of<Add>(op.value, op.tile);
        op.is_max = !summand.defined();
        op.value = op.is_max ? term_of<Max>(op.value, op.tile) : summand;
        if (op.axes.size() > tile.extents.size() + 1 || !op.value.defined() || tile.shared ||
            tile.type != Halide::Float(32))
            refuse(op.tile, "a reduction must be an f32 sum or maximum over one dimension, in registers");
        op.kind = tile.directives.matmul ? Kind::contract : Kind::reduce;
        if (op.kind == Kind::contract) read_operands(op, *tile.directives.matmul);
    }

    static void read_operands(Op &op, const Matmul &matmul) {
        const auto *product = op.value.as<Mul>();
        if (op.is_max || product == nullptr || op.axes.size() != 3)
            refuse(op.tile, "tile_matmul needs a two-dimensional sum of products");
        for (const Expr &factor : {product->a, product->b}) {
            const auto *widened = factor.as<Cast>();
            const std::vector<const Call *> reads = tile_reads(factor);
            const auto is_first = [&](const Call *read) { return equal(Expr(read), Expr(reads[0])); };
            if (widened == nullptr || widened->value.type().bits() != 16 ||
                !widened->value.type().is_float() || reads.empty() || reads[0]->args.size() != 2 ||
                !std::all_of(reads.begin(), reads.end(), is_first))
                refuse(op.tile, "each factor of a tile_matmul must be one tile's 16-bit element, not ",
                       factor);
            const int k_dimension = expr_uses_var(reads[0]->args[0], op.axes[2].name) ? 0 : 1;
            const bool is_a =
                expr_uses_var(reads[0]->args[1 - k_dimension], op.axes.at(matmul.m_dimension).name);
            Operand &operand = is_a ? op.a : op.b;
            operand = {tile_name(reads[0]), widened->value, k_dimension, {}, {}};
        }
        if (!op.a.value.defined() || !op.b.value.defined() || op.a.value.type() != op.b.value.type())
            refuse(op.tile, "a tile_matmul needs one factor along each of its dimensions, of one type");
        op.value = Expr();
    }
};

}  // namespace

Program read_tiles(const LoopNest &nest, const Directives &directives, const Architecture &architecture) {
    Program program;
    program.architecture = &architecture;
    program.directives = directives;
    Reader reader(nest, program);
    nest.body.accept(&reader);
    return program;
}

}  // namespace halation::tile
