#include "generators/backend/passes/index_loads.h"

#include "generators/backend/passes/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

bool is_index_load(const Expr &e) {
    return e.type() == Halide::Int(32) && e.as<Call>() != nullptr && e.as<Call>()->call_type == Call::Image;
}

// Whether it has a load whose own address needs one.
bool has_chain(const Expr &e) {
    const std::vector<const Call *> calls = calls_in(e);
    return std::any_of(calls.begin(), calls.end(), [](const Call *call) {
        return call->call_type == Call::Image && std::any_of(call->args.begin(), call->args.end(), loads);
    });
}

// Takes the largest expressions that are wanted.
class IndexTaker : public IRMutator {
public:
    IndexTaker(std::function<bool(const Expr &)> wanted, Expr guard, bool early)
        : wanted_(std::move(wanted)), guard_(std::move(guard)), early_(early) {}

    using IRMutator::mutate;
    Expr mutate(const Expr &e) override {
        if (!wanted_(e)) return IRMutator::mutate(e);
        for (size_t n = 0; n < found_.size(); n++)
            if (equal(found_[n].load, e)) {
                found_[n].guard = simplified(found_[n].guard || guard_);
                return variable(name_of(n));
            }
        found_.push_back({e, guard_});
        return variable(name_of(found_.size() - 1));
    }

    std::vector<IndexLoad> taken() const {
        std::vector<IndexLoad> all;
        all.reserve(found_.size());
        for (const Found &each : found_)
            all.push_back({lazy_choice(each.guard, each.load, 0), name_of(all.size()), "", early_});
        return all;
    }

private:
    struct Found {
        Expr load, guard;
    };
    std::function<bool(const Expr &)> wanted_;
    Expr guard_;
    bool early_;
    std::vector<Found> found_;

    std::string name_of(size_t number) const {
        return text(early_ ? "looked_up_early" : "looked_up", number);
    }

    using IRMutator::visit;
    Expr visit(const Call *op) override {
        if (!op->is_intrinsic(Call::if_then_else)) return IRMutator::visit(op);
        std::vector<Expr> args{mutate(op->args[0])};
        for (size_t n = 1; n < op->args.size(); n++) {
            const ScopedValue<Expr> within(guard_,
                                           simplified(guard_ && (n == 1 ? op->args[0] : !op->args[0])));
            args.push_back(mutate(op->args[n]));
        }
        return Call::make(op->type, Call::if_then_else, args, op->call_type);
    }
};

}  // namespace

std::vector<IndexLoad> take_index_loads(std::vector<Expr> &address, const Expr &guard) {
    // Loads return in order, so one that waited for another would wait for the copies before that too. So a
    // chain's first loads are made a step earlier. What else they decide is worked out beside its second.
    const bool is_chained = std::any_of(address.begin(), address.end(), has_chain);
    const auto is_later = [&](const Expr &e) {
        return is_index_load(e) || (is_chained && e.type() == Halide::Int(32) && loads(e) && !has_chain(e));
    };
    IndexTaker outer(is_later, guard, false);
    for (Expr &index : address) index = outer.mutate(index);
    std::vector<IndexLoad> later = outer.taken();
    if (!is_chained) return later;
    IndexTaker inner([](const Expr &e) { return is_index_load(e) && !has_chain(e); }, const_true(), true);
    for (IndexLoad &index : later) index.load = inner.mutate(index.load);
    std::vector<IndexLoad> all = inner.taken();
    all.insert(all.end(), later.begin(), later.end());
    return all;
}

void name_index_registers(CopyPlan &plan, std::map<std::string, size_t> &numbers) {
    std::string early;
    for (IndexLoad &index : plan.index_loads) {
        const std::string what = text(early, with_lets(index.load), " ", plan.line_axis, " ", plan.lines, " ",
                                      plan.box_rows, " ", plan.lines_are_rows, " ", plan.warps);
        index.registers = text("indices", numbers.emplace(what, numbers.size()).first->second);
        if (index.is_early) early = what;
    }
}

}  // namespace halation::tile
