// Accepts a loop nest in which every stage is serial loops of constant extent, and at most one loop has other
// stages inside it. Each such stage becomes one operation, by way of read_stage.
#include "generators/backend/passes/passes.h"
#include "generators/backend/passes/read_stage.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// Where a Func's realization starts, and which of its dimensions its tile keeps.
struct Window {
    std::vector<Expr> mins;
    std::vector<int> extents, kept;
};

// Halide names a loop like "sum.s1.r$x".
std::string func_of(const For *loop) { return plain_name(loop->name.substr(0, loop->name.find('.'))); }
std::string label_of(const For *loop) {
    return replace_all(loop->name.substr(loop->name.rfind('.') + 1), "$", ".");
}

// The loads, and the lazy choices around loads, that evaluating the expression is sure to reach.
std::vector<Expr> outermost_loads(const Expr &e) {
    struct Finder : IRGraphVisitor {
        std::vector<Expr> found;
        using IRGraphVisitor::visit;
        void visit(const Call *call) override {
            if (call->call_type != Call::Image && !is_lazy_choice(call)) return IRGraphVisitor::visit(call);
            if (loads(call)) found.emplace_back(call);
        }
    } finder;
    e.accept(&finder);
    return finder.found;
}

// Halide tests the parts of an RDom's condition one after another, so each guards the loads of the next.
Expr in_order(const std::vector<Expr> &parts) {
    Expr so_far = const_true();
    std::set<Expr, IRGraphDeepCompare> made;  // loads, with any guards of their own
    for (const Expr &part : parts) {
        bool is_new = false;
        for (const Expr &load : outermost_loads(part)) is_new |= made.insert(load).second;
        const Expr guarded = is_new ? lazy_choice(so_far, part, const_false()) : part;
        so_far = both(so_far, guarded);
    }
    return so_far;
}

class Reader : public IRVisitor {
public:
    Reader(const LoopNest &nest, Program &program)
        : nest_(nest), program_(program), section_(&program.before) {}

private:
    const LoopNest &nest_;
    Program &program_;
    Ops *section_;
    std::map<std::string, Expr> values_;  // of lets and loop variables, fully expanded
    std::map<std::string, Window> windows_;
    Axes loops_;  // around the stage being read, innermost first
    Expr where_ = const_true();
    Names written_;

    Expr expand(const Expr &e) const { return with_values(substitute_in_all_lets(e), values_); }

    std::vector<Expr> coordinates(const std::string &realized, const std::vector<Expr> &args) const {
        const Window &window = windows_.at(realized);
        std::vector<Expr> kept;
        kept.reserve(window.kept.size());
        for (const int n : window.kept) kept.push_back(simplified(args[n] - window.mins[n]));
        return kept;
    }

    // Halide's bounds inference does not see a read of a scan's previous step.
    bool is_within(const Window &window, const std::vector<Expr> &at) const {
        Scope<Interval> ranges;
        for (const Axis &loop : loops_) ranges.push(loop.name, Interval(0, loop.extent - 1));
        for (size_t n = 0; n < at.size(); n++) {
            const Interval reach = bounds_of_expr_in_scope(simplified(at[n] - window.mins[n]), ranges);
            if (!reach.is_bounded() || !can_prove(reach.min >= 0 && reach.max < window.extents[n]))
                return false;
        }
        return true;
    }

    // Expands an expression of `func`, and turns its reads of Funcs into reads of tiles.
    Expr convert(const Expr &e, const std::string &func) const {
        const auto read = [&](const std::string &realized, const char *suffix,
                              const std::vector<Expr> &args) {
            const std::string name = plain_name(realized);
            if (windows_.count(realized) == 0)
                refuse(func, "it reads ", name, ", which has no tile; compute ", name,
                       " in a Func that is not an output");
            if (written_.count(name + suffix) == 0)
                refuse(func, "it reads ", name, " before anything writes it; give ", name, " a first value");
            return read_tile(program_.tiles.at(name + suffix), coordinates(realized, args));
        };
        return rewritten(expand(e), [&](const Expr &node) {
            const auto *call = node.as<Call>();
            if (call == nullptr) return node;
            if (call->name == kInOrder) return in_order(call->args);
            if (call->name == kOpaque) return call->args[0];
            if (call->name == kPreviousStep) {
                const std::string &scan = call->args[0].as<StringImm>()->value;
                const std::vector<Expr> at(call->args.begin() + 1, call->args.end());
                Expr element = read(scan, kBefore, at);
                if (!is_within(windows_.at(scan), at))
                    refuse(func, "it reads more of ", plain_name(scan),
                           "'s previous step than of its current one, or "
                           "another step; read the same elements of both, in the loop");
                return element;
            }
            return call->call_type == Call::Halide ? read(call->name, "", call->args) : node;
        });
    }

    using IRVisitor::visit;

    void visit(const LetStmt *op) override {
        values_[op->name] = expand(op->value);
        op->body.accept(this);
    }

    void visit(const Realize *op) override {
        const LoweredFunc &func = nest_.funcs.at(op->name);
        const Tile tile = make_tile(op, func);
        add(tile);
        if (!func.scan_start.defined()) return op->body.accept(this);

        expect_in_step_with_loop(tile, windows_.at(op->name), func);
        Tile before = tile;
        before.name += kBefore;
        before.per_step = false;
        before.directives.speculation.reset();
        add(before);
        const OnTile whole{{tile.axes()}, before.name};
        program_.before.emplace_back(Map{whole, convert(scan_start(op->name, whole.axes), tile.func)});
        written_.insert(before.name);
        op->body.accept(this);
        section_->emplace_back(Map{whole, own_element(tile, whole.axes)});
    }

    void expect_in_step_with_loop(const Tile &scan, const Window &window, const LoweredFunc &func) const {
        if (!scan.per_step) refuse(scan.func, "a carried scan must be computed at its consumer's loop");
        const auto moves = [](const Expr &first) { return expr_uses_var(first, "step"); };
        if (window.extents.back() != 1 || std::any_of(window.mins.begin(), window.mins.end() - 1, moves) ||
            !can_prove(window.mins.back() == func.first_step + step_variable() &&
                       program_.steps <= func.step_count))
            refuse(scan.func,
                   "each iteration must read the next step of a carried scan, from its first; give the "
                   "scan and its consumer the same RDom, and read the same elements at each step");
    }

    Expr scan_start(const std::string &realized, const Axes &axes) const {
        const LoweredFunc &func = nest_.funcs.at(realized);
        const Window &window = windows_.at(realized);
        const std::vector<std::string> &names = func.function.args();
        if (expr_uses_var(func.scan_start, names.back()))
            refuse(plain_name(realized), "a carried scan's first value may not depend on ", names.back());
        std::map<std::string, Expr> place;
        for (size_t n = 0; n < names.size(); n++) place[names[n]] = window.mins[n];
        for (size_t n = 0; n < axes.size(); n++) place[names[window.kept[n]]] += variable(axes[n].name);
        return with_values(func.scan_start, place);
    }

    void add(const Tile &tile) {
        if (!program_.tiles.emplace(tile.name, tile).second)
            refuse(tile.func,
                   "two tiles have this name; compute a Func in one place, and name each differently");
    }

    Tile make_tile(const Realize *op, const LoweredFunc &func) {
        Tile tile;
        tile.name = tile.func = plain_name(op->name);
        if (op->types.size() != 1)
            refuse(tile.func, "a tile cannot hold a Tuple; write a Func for each part");
        tile.type = op->types[0];
        tile.shared = op->memory_type == Halide::MemoryType::GPUShared;
        tile.per_step = section_ == &program_.body;
        tile.depth = func.ring_depth;
        tile.from_producer = func.async;
        tile.directives = program_.directives.find(tile.name);
        const std::map<int, Spread> spreads = std::exchange(tile.directives.spreads, {});
        Window &window = windows_[op->name];
        for (int n = 0; n < static_cast<int>(op->bounds.size()); n++) {
            const std::string &label = func.function.args()[n];
            window.mins.push_back(simplified(convert(op->bounds[n].min, tile.func)));
            const std::optional<int64_t> extent =
                as_const_int(simplified(convert(op->bounds[n].extent, tile.func)));
            if (!extent)
                refuse(tile.func, "its extent along ", label,
                       " is not constant; compute it at the loop that uses it, or fix the extent with "
                       "bound_extent");
            window.extents.push_back(static_cast<int>(*extent));
            if (*extent == 1) continue;
            const int dimension = static_cast<int>(tile.extents.size());
            if (func.function.schedule().storage_dims()[0].var == label) tile.inner = dimension;
            if (spreads.count(n) != 0) tile.directives.spreads[dimension] = spreads.at(n);
            window.kept.push_back(n);
            tile.extents.push_back(static_cast<int>(*extent));
            tile.labels.push_back(label);
        }
        if (!tile.shared && (tile.depth > 1 || tile.from_producer))
            refuse(tile.func, "ring_buffer and async need store_in(MemoryType::GPUShared)");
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
        const std::string func = func_of(op), label = label_of(op);
        if (op->for_type != ForType::Serial)
            refuse(func, "its loop over ", label,
                   " is not serial; deal out a tile with tile_matmul or spread");
        const Expr extent = simplified(convert(op->extent, func));
        // Halide removes such loops, but not those whose bounds are under a hidden condition.
        if (is_const_one(extent) && is_stage(op->body)) {
            values_[op->name] = simplified(expand(op->min));
            return op->body.accept(this);
        }
        if (const std::optional<int64_t> count = as_const_int(extent); count && is_stage(op->body)) {
            loops_.insert(loops_.begin(), {op->name + ".axis", static_cast<int>(*count), label});
            values_[op->name] = simplified(expand(op->min) + variable(loops_[0].name));
            op->body.accept(this);
            loops_.erase(loops_.begin());
            return;
        }
        if (!loops_.empty())
            refuse(func, "its loop over ", label, " has no constant extent, so reorder it to be outermost");
        if (section_ != &program_.before)
            refuse(func, "its loop over ", label,
                   " would be a second serial loop; join loops with compute_with");
        program_.steps = extent;
        if (!tile_reads(program_.steps).empty() || !is_const_one(where_))
            refuse(func, "its loop over ", label, " must always run, for a length that only inputs decide");
        values_[op->name] = simplified(expand(op->min) + step_variable());
        section_ = &program_.body;
        op->body.accept(this);
        section_ = &program_.after;
    }

    void visit(const IfThenElse *op) override {
        if (op->else_case.defined())
            throw ScheduleError(
                "cannot schedule specialize; write a select, which is tested once for a tile");
        // Halide guards each of several fused stages with its own bounds, which here are the loop's.
        Scope<Interval> steps;
        if (section_ == &program_.body) steps.push("step", Interval(0, program_.steps - 1));
        const Expr condition = expand(op->condition);
        const ScopedValue<Expr> within(where_, where_);
        if (!can_prove(and_condition_over_domain(with_lets(condition), steps)))
            where_ = both(where_, condition);
        op->then_case.accept(this);
    }

    void visit(const Provide *provide) override {
        const std::string func = plain_name(provide->name);
        if (provide->values.size() != 1)
            refuse(func, "an output cannot be a Tuple; write a Func for each part");
        StageOfFunc stage{func, loops_, {}, convert(provide->values[0], func), convert(where_, func)};
        for (const Expr &index : provide->args) stage.at.push_back(convert(index, func));
        if (windows_.count(provide->name) == 0) {
            section_->emplace_back(
                read_store(stage, nest_.funcs.at(provide->name).function.output_buffers()[0]));
            return;
        }
        stage.at = coordinates(provide->name, stage.at);
        const Tile &tile = program_.tiles.at(func);
        const Op op = read_stage(stage, tile, *program_.architecture);
        // A first stage that writes only a part of its tile keeps the rest, which must then be something.
        if (written_.insert(func).second && op.reads().count(func) != 0)
            (section_ == &program_.body && !tile.per_step ? program_.before : *section_)
                .emplace_back(Map{{{tile.axes()}, func}, make_zero(tile.type)});
        section_->push_back(op);
    }
};

}  // namespace

void read_tiles(const LoopNest &nest, Program &program) {
    Reader reader(nest, program);
    nest.body.accept(&reader);
}

}  // namespace halation::tile
