// The passes that free a part from Halide's runtime and its calling convention.
#include "generators/cpu/passes.h"

namespace halation::cpu {
using namespace Halide;
using namespace Halide::Internal;

namespace {

// The frame's field for one of Halide's names. An output that is also read is called new_<field>.
std::string field_of(const std::string &unique_name) {
    const std::string name = replace_all(unique_name.substr(0, unique_name.find('$')), "__", ".");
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
        Expr changed = IRMutator::visit(call);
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

Stmt keep_on_stack(const Stmt &body) { return KeepOnStack().mutate(body); }

}  // namespace halation::cpu
