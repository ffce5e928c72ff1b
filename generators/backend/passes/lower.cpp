// The passes called here are internal to Halide and change between its releases; no other file runs them.
#include "generators/backend/passes/lower.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

Expr opaque(const Expr &e) { return Call::make(e.type(), kOpaque, {e}, Call::PureExtern); }

// The simplifier would reorder the parts of an RDom's condition, though one may guard the next one's loads.
Expr hidden_condition(const Expr &where) {
    if (calls_in(where).empty()) return opaque(where);
    std::vector<Expr> parts;
    conjuncts(substitute_in_all_lets(where),
              [&](const Expr &part) { return parts.push_back(with_lets(part)), true; });
    return Call::make(where.type(), kInOrder, parts, Call::PureExtern);
}

// Bounds inference looks through conditions, and would shrink tiles to the part where they hold. The
// simplifier moves constant factors outwards, which would turn work on a scalar into work on a tile.
class HideFromHalide : public IRMutator {
    using IRMutator::visit;
    Expr visit(const FloatImm *op) override { return opaque(op); }
    Expr visit(const Select *op) override {
        if (is_const(op->condition))
            return mutate(is_const_one(op->condition) ? op->true_value : op->false_value);
        return Select::make(opaque(mutate(op->condition)), mutate(op->true_value), mutate(op->false_value));
    }
    Expr visit(const Call *op) override {
        if (op->is_intrinsic(Call::if_then_else) && is_const_one(op->args[0])) return mutate(op->args[1]);
        Expr mutated = IRMutator::visit(op);
        if (!op->is_intrinsic(Call::if_then_else)) return mutated;
        std::vector<Expr> args = mutated.as<Call>()->args;
        args[0] = opaque(args[0]);
        return Call::make(op->type, Call::if_then_else, args, op->call_type);
    }
};

class ReadPreviousStep : public IRMutator {
public:
    explicit ReadPreviousStep(std::string scan) : scan_(std::move(scan)) {}

private:
    std::string scan_;

    using IRMutator::visit;
    Expr visit(const Call *op) override {
        const auto *back = op->name == scan_ ? op->args.back().as<Sub>() : nullptr;
        if (back == nullptr) return IRMutator::visit(op);
        if (!is_const_one(back->b))
            refuse(plain_name(scan_), "a carried scan can be read only one step back");
        std::vector<Expr> args{StringImm::make(scan_)};
        args.insert(args.end(), op->args.begin(), op->args.end());
        args.back() = back->a;
        return Call::make(op->type, kPreviousStep, args, Call::PureExtern);
    }
};

// Makes the scan a pure function of its step, which Halide can then compute inside another loop.
void carry(LoweredFunc &lowered, std::map<std::string, Function> &environment) {
    Function scan = lowered.function;
    if (scan.updates().size() != 1 || scan.update(0).schedule().rvars().size() != 1)
        refuse(plain_name(scan.name()), "a carried scan needs one update, along its last dimension");
    const Definition update = scan.update(0);
    const ReductionVariable steps = update.schedule().rvars()[0];
    for (size_t n = 0; n < scan.args().size(); n++)
        if (const auto *written = update.args()[n].as<Variable>();
            written == nullptr ||
            written->name != (n + 1 == scan.args().size() ? steps.var : scan.args()[n]) ||
            !is_const_one(update.predicate()))
            refuse(plain_name(scan.name()),
                   "a carried scan's update must write all of each step; use a select");
    ReadPreviousStep read_previous(scan.name());
    for (auto &[name, function] : environment) function.mutate(&read_previous);
    const auto reads_scan = [&](const auto &entry) {
        return entry.first != scan.name() && find_direct_calls(entry.second).count(scan.name()) != 0;
    };
    if (std::none_of(environment.begin(), environment.end(), reads_scan))
        refuse(plain_name(scan.name()),
               "only its previous step is read; shift the scan by one, and read its current step");
    lowered.scan_start = scan.values()[0];
    lowered.first_step = steps.min;
    lowered.step_count = steps.extent;
    scan.definition().values()[0] = substitute(steps.var, variable(scan.args().back()), update.values()[0]);
    // Halide has no way to remove an update, and this Function is our own copy.
    const_cast<std::vector<Definition> &>(scan.updates()).clear();  // NOLINT(*-const-cast)
}

// Takes the directives that the tile back end implements in its own way off a Func's schedule.
LoweredFunc take_ring_directives(Function function) {
    LoweredFunc lowered{function, 1, function.schedule().async()};
    if (const Expr depth = function.schedule().ring_buffer(); depth.defined()) {
        lowered.ring_depth = static_cast<int>(as_const_int(simplify(depth)).value_or(0));
        if (lowered.ring_depth < 1)
            refuse(plain_name(function.name()), "ring_buffer needs a positive constant");
    }
    function.schedule().async() = false;
    function.schedule().ring_buffer() = Expr();
    return lowered;
}

}  // namespace

LoopNest lower_to_loop_nest(const Halide::Pipeline &pipeline, const Directives &directives) {
    const Halide::Target target("x86-64-linux-no_asserts");
    std::vector<Function> roots;
    for (const Halide::Func &output : pipeline.outputs()) roots.push_back(output.function());
    auto [outputs, environment] = deep_copy(roots, build_environment(roots));
    for (const Function &output : outputs) Halide::Func(output).compute_root().store_root();
    for (auto &[name, function] : environment) function.lock_loop_levels();
    environment = wrap_func_calls(environment);

    LoopNest nest;
    for (auto &[name, function] : environment) {
        nest.funcs[name] = take_ring_directives(function);
        if (directives.find(plain_name(name)).carried) carry(nest.funcs[name], environment);
    }
    HideFromHalide hide;
    for (auto &[name, function] : environment) {
        function.mutate(&hide);
        for (int n = 0; n < static_cast<int>(function.updates().size()); n++)
            if (Expr &where = function.update(n).predicate(); !is_const_one(where))
                where = hidden_condition(where);
    }

    const auto [order, fused] = realization_order(outputs, environment);
    bool memoized = false;
    Stmt body = schedule_functions(outputs, fused, environment, target, memoized);
    const FuncValueBounds value_bounds = compute_function_value_bounds(order, environment);
    body = bounds_inference(body, outputs, order, fused, environment, value_bounds, target);
    body = simplify_correlated_differences(simplify(uniquify_variable_names(body), false));
    body = remove_undef(allocation_bounds_inference(body, environment, value_bounds));
    body = strip_asserts(lower_unsafe_promises(lower_safe_promises(remove_likelies(body)), target));
    nest.body = simplify(body);
    return nest;
}

}  // namespace halation::tile
