// The pass that moves a specialization's test out of a loop.
#include "generators/cpu/directives.h"
#include "generators/cpu/passes.h"

namespace halation::cpu {
using namespace Halide;
using namespace Halide::Internal;

namespace {

// Finds the first branch with two sides whose condition is the same throughout a loop.
class FindSteadyBranch : public IRVisitor {
public:
    Expr condition;

private:
    using IRVisitor::visit;

    void visit(const For *loop) override {
        const ScopedBinding<> binding(inside_, loop->name);
        IRVisitor::visit(loop);
    }
    void visit(const LetStmt *let) override {
        const ScopedBinding<> binding(inside_, let->name);
        IRVisitor::visit(let);
    }
    void visit(const IfThenElse *branch) override {
        if (condition.defined()) return;
        if (branch->else_case.defined() && is_pure(branch->condition) &&
            !expr_uses_vars(branch->condition, inside_))
            condition = branch->condition;
        IRVisitor::visit(branch);
    }

    Scope<> inside_;
};

class TakeSide : public IRMutator {
public:
    TakeSide(Expr condition, bool holds) : condition_(std::move(condition)), holds_(holds) {}

private:
    using IRMutator::visit;

    Stmt visit(const IfThenElse *branch) override {
        if (!branch->else_case.defined() || !equal(branch->condition, condition_))
            return IRMutator::visit(branch);
        return mutate(holds_ ? branch->then_case : branch->else_case);
    }

    Expr condition_;
    bool holds_;
};

class Unswitch : public IRMutator {
    using IRMutator::visit;

    Stmt visit(const For *loop) override {
        if (!ends_with(replace_all(loop->name, ".rebased", ""), kUnswitchedLoop))
            return IRMutator::visit(loop);
        FindSteadyBranch branch;
        loop->accept(&branch);
        if (!branch.condition.defined()) return loop;
        const auto side = [&](bool holds) { return mutate(TakeSide(branch.condition, holds).mutate(loop)); };
        return IfThenElse::make(branch.condition, side(true), side(false));
    }
};

}  // namespace

Stmt unswitch_loops(const Stmt &body) { return Unswitch().mutate(body); }

}  // namespace halation::cpu
