// The pass that moves work back inside the guards that Halide lifted it out of.
#include "generators/cpu/passes.h"

namespace halation::cpu {
using namespace Halide;
using namespace Halide::Internal;

namespace {

// A guard that all lanes pass or fail together, which becomes a branch.
bool is_branch(const Call *call) {
    return call->is_intrinsic(Call::if_then_else) && call->args.size() == 3 &&
           (call->args[0].type().is_scalar() || call->args[0].as<Broadcast>() != nullptr);
}

// True if the variable is read whichever way the branches go.
template <class Body>
bool always_reads(const Body &body, const std::string &name) {
    struct Search : IRVisitor {
        const std::string &name;
        bool found = false;
        explicit Search(const std::string &sought) : name(sought) {}
        using IRVisitor::visit;
        void visit(const Variable *variable) override { found = found || variable->name == name; }
        void visit(const Call *call) override {
            if (!is_branch(call)) return IRVisitor::visit(call);
            found = found || always_reads(call->args[0], name) ||
                    (always_reads(call->args[1], name) && always_reads(call->args[2], name));
        }
    } search(name);
    body.accept(&search);
    return search.found;
}

// Defines a variable anew in each side of a branch that reads it.
class DefineInBranches : public IRMutator {
public:
    DefineInBranches(std::string name, Expr value) : name_(std::move(name)), value_(std::move(value)) {}

    Expr define_in(const Expr &e) { return always_reads(e, name_) ? Let::make(name_, value_, e) : mutate(e); }

private:
    using IRMutator::visit;

    Expr visit(const Call *call) override {
        if (!is_branch(call)) return IRMutator::visit(call);
        return Call::make(call->type, call->name,
                          {mutate(call->args[0]), define_in(call->args[1]), define_in(call->args[2])},
                          call->call_type);
    }

    std::string name_;
    Expr value_;
};

class SinkIntoGuards : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Let *let) override {
        return DefineInBranches(let->name, mutate(let->value)).define_in(mutate(let->body));
    }

    Stmt visit(const LetStmt *let) override {
        const Expr value = mutate(let->value);
        const Stmt body = mutate(let->body);
        // A load must not move past a store, so only the lets of a single store move.
        Stmt last = body;
        while (const auto *inner = last.as<LetStmt>()) last = inner->body;
        if (last.as<Store>() == nullptr || always_reads(body, let->name))
            return LetStmt::make(let->name, value, body);
        return DefineInBranches(let->name, value).mutate(body);
    }
};

}  // namespace

Stmt sink_into_guards(const Stmt &body) { return SinkIntoGuards().mutate(body); }

}  // namespace halation::cpu
