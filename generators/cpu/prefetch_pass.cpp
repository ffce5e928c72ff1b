// The pass that honours the directives to prefetch.
#include "generators/cpu/directives.h"
#include "generators/cpu/passes.h"

namespace halation::cpu {
using namespace Halide;
using namespace Halide::Internal;

namespace {

// The launcher's list, as AttentionFrame names it, and the address of its first entry that is still to do.
constexpr const char *kFirst = "first_line", *kLines = "next_lines", *kCount = "next_line_count",
                     *kCursor = "line_cursor";
constexpr int kEntryBytes = 8;

Expr address_of_entry(const Expr &n) {
    return reinterpret(UInt(64), Variable::make(Handle(), kLines)) + cast<uint64_t>(n) * kEntryBytes;
}

Stmt set_cursor(const Expr &address) { return Store::make(kCursor, address, 0, {}, const_true(), {}); }

Expr prefetch(Type type, const std::string &buffer, const Expr &offset) {
    return Call::make(type, Call::prefetch, {Variable::make(Handle(), buffer), offset, 1, 1},
                      Call::Intrinsic);
}

// Of the line whose entry is at this address.
Expr prefetch_entry(const Expr &address) {
    const std::string entry = unique_name('t');
    return Let::make(entry, reinterpret(Handle(), address),
                     prefetch(UInt(8), kFirst, Load::make(Int(64), entry, 0, {}, {}, const_true(), {})));
}

class InsertPrefetches : public IRMutator {
    using IRMutator::visit;

    Stmt visit(const For *loop) override {
        const size_t mark = loop->name.rfind(kPrefetchingLoop);
        if (mark == std::string::npos) return IRMutator::visit(loop);
        const int lines = std::stoi(loop->name.substr(mark + std::strlen(kPrefetchingLoop)));
        const Expr cursor = Load::make(UInt(64), kCursor, 0, {}, {}, const_true(), {});
        std::vector<Stmt> steps;
        steps.reserve(lines + 1);
        for (int n = 0; n < lines; n++)
            steps.push_back(Evaluate::make(prefetch_entry(cursor + n * kEntryBytes)));
        steps.push_back(set_cursor(cursor + lines * kEntryBytes));
        const Stmt some =
            IfThenElse::make(cursor < address_of_entry(Variable::make(Int(32), kCount)), Block::make(steps));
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
        const Expr &value = call->args[0], &next = call->args[1];
        if (is_const_zero(first_lane(call->args[2]))) return value;
        const auto after = [&](const Expr &fetch) {
            return Call::make(value.type(), Call::return_second, {fetch, value}, Call::PureIntrinsic);
        };
        if (const auto *listed = next.as<Call>(); listed != nullptr && listed->name == kListedLineMarker)
            return after(prefetch_entry(
                address_of_entry(min(first_lane(listed->args[0]), Variable::make(Int(32), kCount)))));
        FindLoad load;
        next.accept(&load);
        if (load.found == nullptr) return value;
        return after(
            prefetch(load.found->type.element_of(), load.found->name, first_lane(load.found->index)));
    }
};

}  // namespace

Stmt insert_prefetches(const Stmt &body, std::vector<LoweredArgument> &arguments) {
    Stmt changed = InsertPrefetches().mutate(body);
    if (!stmt_uses_var(changed, kCount)) return changed;
    for (const auto &[name, type] : {std::pair{kFirst, Handle()}, {kLines, Handle()}, {kCount, Int(32)}})
        arguments.emplace_back(name, Argument::InputScalar, type, 0, ArgumentEstimates());
    return Allocate::make(kCursor, UInt(64), MemoryType::Register, {}, const_true(),
                          Block::make(set_cursor(address_of_entry(0)), changed));
}

}  // namespace halation::cpu
