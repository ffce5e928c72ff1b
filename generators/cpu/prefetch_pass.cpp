// The pass that honours the directives to prefetch.
#include "generators/cpu/directives.h"
#include "generators/cpu/passes.h"

namespace halation::cpu {
using namespace Halide;
using namespace Halide::Internal;

namespace {

class InsertPrefetches : public IRMutator {
public:
    static constexpr const char *kLines = "next_lines", *kCount = "next_line_count",
                                *kDone = "lines_prefetched";

    static Stmt set_done(const Expr &count) { return Store::make(kDone, count, 0, {}, const_true(), {}); }

private:
    using IRMutator::visit;

    static Expr prefetch(Type type, const Expr &address, const Expr &offset) {
        return Call::make(type, Call::prefetch, {address, offset, 1, 1}, Call::Intrinsic);
    }

    Stmt visit(const For *loop) override {
        const size_t mark = loop->name.rfind(kPrefetchingLoop);
        if (mark == std::string::npos) return IRMutator::visit(loop);
        const int lines = std::stoi(loop->name.substr(mark + std::strlen(kPrefetchingLoop)));
        const Expr done = Load::make(Int(32), kDone, 0, {}, {}, const_true(), {});
        std::vector<Stmt> steps;
        for (int n = 0; n < lines; n++) {
            const Expr address = Load::make(UInt(64), kLines, done + n, {}, {}, const_true(), {});
            steps.push_back(Evaluate::make(prefetch(UInt(8), reinterpret(Handle(), address), 0)));
        }
        steps.push_back(set_done(done + lines));
        const Stmt some = IfThenElse::make(done < Variable::make(Int(32), kCount), Block::make(steps));
        return For::make(loop->name, loop->min, loop->extent, loop->for_type, loop->partition_policy,
                         loop->device_api, Block::make(some, mutate(loop->body)));
    }

    class FindLoad : public IRVisitor {
    public:
        const Load *found = nullptr;
        using IRVisitor::visit;
        void visit(const Load *load) override { found = load; }
    };

    Expr visit(const Call *call) override {
        if (call->name != kPrefetchMarker) return IRMutator::visit(call);
        const auto first_lane = [](const Expr &e) {
            return simplify(e.type().is_scalar() ? e : extract_lane(e, 0));
        };
        const Expr &value = call->args[0];
        FindLoad next;
        call->args[1].accept(&next);
        if (next.found == nullptr || is_const_zero(first_lane(call->args[2]))) return value;
        const Expr rows = Variable::make(Handle(), next.found->name);
        const Expr fetch = prefetch(next.found->type.element_of(), rows, first_lane(next.found->index));
        return Call::make(value.type(), Call::return_second, {fetch, value}, Call::PureIntrinsic);
    }
};

}  // namespace

Stmt insert_prefetches(const Stmt &body, std::vector<LoweredArgument> &arguments) {
    using Pass = InsertPrefetches;
    Stmt changed = Pass().mutate(body);
    if (!stmt_uses_var(changed, Pass::kCount)) return changed;
    arguments.emplace_back(Pass::kLines, Argument::InputScalar, Handle(), 0, ArgumentEstimates());
    arguments.emplace_back(Pass::kCount, Argument::InputScalar, Int(32), 0, ArgumentEstimates());
    // A load names its buffer without a Variable, which is what gets bound.
    return LetStmt::make(Pass::kLines, Variable::make(Handle(), Pass::kLines),
                         Allocate::make(Pass::kDone, Int(32), MemoryType::Register, {}, const_true(),
                                        Block::make(Pass::set_done(0), changed)));
}

}  // namespace halation::cpu
