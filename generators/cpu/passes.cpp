#include "generators/cpu/passes.h"

#include "generators/cpu/directives.h"

namespace halation::cpu {
using namespace Halide;
using namespace Halide::Internal;

namespace {

// The frame's field for one of Halide's names. An output that is also read is called new_<field>.
std::string field_of(const std::string &unique_name) {
    const std::string name = unique_name.substr(0, unique_name.find('$'));
    if (name == "bool_mask" || name == "f32_mask" || name == "query_type_mask") return "mask";
    return starts_with(name, "new_") && name != "new_k" && name != "new_v" && name != "new_v_dim"
               ? name.substr(4)
               : name;
}

class UnwrapArguments : public IRMutator {
public:
    UnwrapArguments(const std::vector<LoweredArgument> &arguments, Bindings &bindings) : bindings_(bindings) {
        for (const LoweredArgument &argument : arguments)
            if (argument.is_scalar()) scalars_.insert(argument.name);
    }

private:
    using IRMutator::visit;

    Expr bind(const std::string &field, Type type) {
        bindings_["frame." + field] = {field, type};
        return Variable::make(type, "frame." + field);
    }

    Expr visit(const Variable *variable) override {
        if (const Type *type = lets_.find(variable->name))
            return *type == variable->type ? variable : Variable::make(*type, variable->name);
        return scalars_.count(variable->name) != 0 ? bind(field_of(variable->name), variable->type)
                                                   : variable;
    }

    Expr buffer_field(const Call *call) {
        const Parameter &buffer = call->args[0].as<Variable>()->param;
        const std::string field = field_of(buffer.name());
        if (call->name == Call::buffer_get_host) return bind(field + ".data", Handle());
        if (call->name == Call::buffer_get_min) return 0;
        const bool stride = call->name == Call::buffer_get_stride;
        if (!stride && call->name != Call::buffer_get_extent)
            throw std::invalid_argument(field + ": a CPU kernel cannot use " + call->name);
        const auto n = static_cast<int>(as_const_int(call->args[1]).value_or(0));
        const Expr declared = stride ? buffer.stride_constraint(n) : buffer.extent_constraint(n);
        if (declared.defined()) return mutate(declared);
        return bind(field + (stride ? ".stride[" : ".extent[") + std::to_string(n) + "]",
                    Int(stride ? 64 : 32));
    }

    Expr visit(const Call *call) override {
        if (starts_with(call->name, "_halide_buffer_get_")) return buffer_field(call);
        const Expr changed = IRMutator::visit(call);
        const auto &arguments = changed.as<Call>()->args;
        for (size_t n = 0; n < arguments.size(); n++) {
            if (arguments[n].type() == call->args[n].type()) continue;
            if (call->is_intrinsic(Call::shift_left))
                return arguments[0] << cast(arguments[0].type().with_code(Type::UInt), arguments[1]);
            if (const Expr plain = lower_intrinsic(call); plain.defined()) return mutate(plain);
            throw std::invalid_argument("a stride is used in " + call->name + ", which has no 64-bit form");
        }
        return changed;
    }

    template <class Node>
    Expr widest(const Node *node) {
        Expr left = mutate(node->a), right = mutate(node->b);
        if (left.type().bits() < right.type().bits()) left = cast(right.type(), left);
        return Node::make(left, cast(left.type(), right));
    }
    Expr visit(const Add *node) override { return widest(node); }
    Expr visit(const Sub *node) override { return widest(node); }
    Expr visit(const Mul *node) override { return widest(node); }
    Expr visit(const EQ *node) override { return widest(node); }
    Expr visit(const NE *node) override { return widest(node); }

    Expr visit(const Ramp *ramp) override {
        Expr base = mutate(ramp->base), stride = mutate(ramp->stride);
        match_types(base, stride);
        return Ramp::make(base, stride, ramp->lanes);
    }

    Expr visit(const Select *node) override {
        Expr yes = mutate(node->true_value), no = mutate(node->false_value);
        if (yes.type() != no.type()) match_types(yes, no);
        return Select::make(mutate(node->condition), yes, no);
    }

    template <class Node>
    auto visit_let(const Node *let) {
        const Expr value = mutate(let->value);
        const ScopedBinding<Type> scope(lets_, let->name, value.type());
        return Node::make(let->name, value, mutate(let->body));
    }
    Expr visit(const Let *let) override { return visit_let(let); }
    Stmt visit(const LetStmt *let) override { return visit_let(let); }

    Bindings &bindings_;
    std::set<std::string> scalars_;
    Scope<Type> lets_;
};

class BranchOnWholeVectors : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Call *original) override {
        Expr changed = IRMutator::visit(original);
        const Call *call = Call::as_intrinsic(changed, {Call::if_then_else});
        if (call == nullptr || call->args.size() != 3) return changed;
        const Expr &condition = call->args[0];
        if (condition.type().is_scalar() || condition.as<Broadcast>() != nullptr) return changed;
        const auto over_lanes = [&](VectorReduce::Operator how) {
            return VectorReduce::make(how, condition, 1);
        };
        return guarded(over_lanes(VectorReduce::And), call->args[1],
                       guarded(over_lanes(VectorReduce::Or), changed, call->args[2]));
    }
};

class UseWordsForPairs : public IRMutator {
    using IRMutator::visit;

    // The operand of a cast from `type`, if `e` is one.
    static Expr cast_from(Type type, const Expr &e) {
        const auto *cast = e.as<Cast>();
        return cast != nullptr && cast->value.type().element_of() == type ? cast->value : Expr();
    }

    static bool repeats_a_pair(const Shuffle *shuffle) {
        for (size_t lane = 0; lane < shuffle->indices.size(); lane++)
            if (shuffle->indices[lane] != static_cast<int>(lane % 2)) return false;
        return shuffle->vectors.front().type().lanes() == 2 && shuffle->indices.size() % 2 == 0;
    }

    Expr visit(const Shuffle *shuffle) override {
        const int lanes = shuffle->type.lanes();
        const Expr &first = shuffle->vectors.front();
        if (const Expr pair = cast_from(BFloat(16), first); pair.defined() && repeats_a_pair(shuffle))
            return Cast::make(
                shuffle->type,
                reinterpret(BFloat(16, lanes), Broadcast::make(reinterpret(UInt(32), pair), lanes / 2)));
        const Expr low = cast_from(Float(32), first), high = cast_from(Float(32), shuffle->vectors.back());
        if (!shuffle->type.is_bfloat() || !shuffle->is_interleave() || shuffle->vectors.size() != 2 ||
            !low.defined() || !high.defined())
            return IRMutator::visit(shuffle);
        const Type words = UInt(32, lanes / 2);
        const auto rounded = [&](const Expr &e) { return reinterpret(words, e) + 0x8000; };
        return reinterpret(shuffle->type,
                           rounded(low) >> 16 | (rounded(high) & make_const(words, uint64_t{0xffff0000})));
    }
};

class ReduceInTrees : public IRMutator {
public:
    explicit ReduceInTrees(int lanes) : lanes_(lanes) {}

private:
    using IRMutator::visit;
    static constexpr int kQuad = 4;

    // From two vectors, the even or the odd runs of `run` lanes within each `span` lanes.
    Expr alternate(const Expr &first, const Expr &second, int run, int span, int parity) const {
        std::vector<int> indices;
        for (int start = 0; start < lanes_; start += span)
            for (const int source : {0, lanes_})
                for (int lane = 0; lane < span; lane++)
                    if (lane / run % 2 == parity) indices.push_back(source + start + lane);
        return Shuffle::make({first, second}, indices);
    }

    Expr visit(const VectorReduce *reduce) override {
        const int sums = reduce->type.lanes(), terms = reduce->value.type().lanes() / sums;
        const bool adds = reduce->op == VectorReduce::Add;
        if (reduce->type.element_of() != Float(32) || (!adds && reduce->op != VectorReduce::Max) ||
            terms % lanes_ != 0 || sums > lanes_)
            return IRMutator::visit(reduce);
        std::vector<std::pair<std::string, Expr>> lets;
        const auto named = [&](const Expr &value) {
            return Variable::make(value.type(), lets.emplace_back(unique_name('t'), value).first);
        };
        const auto join = [&](const Expr &a, const Expr &b) {
            return named(adds ? Add::make(a, b) : Max::make(a, b));
        };
        const Expr all = named(mutate(reduce->value));
        std::vector<Expr> level(sums);
        for (int at = 0; at < sums * terms; at += lanes_) {
            const Expr vector = Shuffle::make_slice(all, at, 1, lanes_);
            level[at / terms] = at % terms == 0 ? named(vector) : join(level[at / terms], vector);
        }
        for (int joined = 1; joined < lanes_; joined *= 2) {
            const int run = joined < kQuad ? 1 : kQuad, span = joined < kQuad ? kQuad : lanes_;
            std::vector<Expr> next;
            for (size_t n = 0; n < level.size(); n += 2) {
                const Expr &first = level[n], &second = level[std::min(n + 1, level.size() - 1)];
                next.push_back(
                    join(alternate(first, second, run, span, 0), alternate(first, second, run, span, 1)));
            }
            level = next;
        }
        Expr result = Shuffle::make_slice(level.front(), 0, 1, sums);
        for (auto let = lets.rbegin(); let != lets.rend(); ++let)
            result = Let::make(let->first, let->second, result);
        return result;
    }

    int lanes_;
};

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

class KeepOnStack : public IRMutator {
    using IRMutator::visit;
    // The caller's threads may have small stacks.
    static constexpr int64_t kMostBytes = int64_t{192} * 1024;

    Stmt visit(const Allocate *buffer) override {
        if (buffer->memory_type == MemoryType::AMXTile) return IRMutator::visit(buffer);
        const std::string name = buffer->name.substr(0, buffer->name.find('$'));
        const int64_t bytes = int64_t{buffer->constant_allocation_size()} * buffer->type.bytes();
        if (bytes == 0)
            throw std::invalid_argument(name + ": its storage has no fixed size; compute it inside a tile");
        const ScopedValue<int64_t> scope(live_bytes_, live_bytes_ + bytes);
        if (live_bytes_ > kMostBytes)
            throw std::invalid_argument(name + ": its " + std::to_string(bytes) +
                                        " bytes bring the stack to " + std::to_string(live_bytes_) +
                                        ", and the limit is " + std::to_string(kMostBytes) +
                                        "; use smaller tiles");
        return Allocate::make(buffer->name, buffer->type, MemoryType::Register, buffer->extents,
                              buffer->condition, mutate(buffer->body), {}, {}, buffer->padding);
    }

    Expr visit(const Call *call) override {
        if (starts_with(call->name, "halide_do_"))
            throw std::invalid_argument(
                "a CPU schedule may not use parallel() or async(): the launcher owns the threads");
        return IRMutator::visit(call);
    }

    int64_t live_bytes_ = 0;
};

}  // namespace

Stmt unwrap_arguments(const Stmt &body, const std::vector<LoweredArgument> &arguments, Bindings &bindings) {
    return UnwrapArguments(arguments, bindings).mutate(body);
}

Stmt branch_on_whole_vectors(const Stmt &body) { return BranchOnWholeVectors().mutate(body); }

Stmt use_words_for_pairs(const Stmt &body) { return UseWordsForPairs().mutate(body); }

Stmt reduce_in_trees(const Stmt &body, int lanes) { return ReduceInTrees(lanes).mutate(body); }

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

Stmt keep_on_stack(const Stmt &body) { return KeepOnStack().mutate(body); }

}  // namespace halation::cpu
