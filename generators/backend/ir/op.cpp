#include "generators/backend/ir/op.h"

namespace halation::tile {

Expr combined(Combiner combiner, const Expr &a, const Expr &b) {
    return combiner == Combiner::sum ? a + b : combiner == Combiner::maximum ? max(a, b) : min(a, b);
}

Expr identity_of(Combiner combiner, Type type) {
    if (combiner == Combiner::sum) return Halide::Internal::make_zero(type);
    return combiner == Combiner::maximum ? type.min() : type.max();
}

Op::Op(const Op &other) = default;
Op::Op(Op &&other) noexcept = default;
Op &Op::operator=(const Op &other) = default;
Op &Op::operator=(Op &&other) noexcept = default;
Op::~Op() = default;

const char *Op::name() const {
    return std::visit([](const auto &held) { return held.kName; }, what);
}

std::string Op::tile() const { return is<OnTile>() ? as<OnTile>()->tile : ""; }

const Axes &Op::axes() const {
    static const Axes kNone;
    return is<OverAxes>() ? as<OverAxes>()->axes : kNone;
}

std::vector<Expr *> Op::expressions() {
    if (auto *map = as<Map>()) return {&map->value};
    if (auto *reduce = as<Reduce>()) return {&reduce->term};
    if (auto *contract = as<Contract>()) return {&contract->a.value, &contract->b.value};
    if (auto *attempt = as<Attempt>()) return {&attempt->condition, &attempt->calm, &attempt->starts_calm};
    if (auto *conditional = as<Conditional>()) return {&conditional->condition};
    if (auto *loop = as<Loop>()) return {&loop->end};
    std::vector<Expr *> all;
    if (auto *store = as<Store>()) {
        for (Expr &index : store->at) all.push_back(&index);
        all.insert(all.end(), {&store->value, &store->where});
    } else if (auto *transfer = as<Transfer>()) {
        for (Expr &index : transfer->plan.at) all.push_back(&index);
        for (IndexLoad &index : transfer->plan.index_loads) all.push_back(&index.load);
        for (LoadBeside &beside : transfer->plan.beside) all.push_back(&beside.load);
        all.push_back(&transfer->plan.where);
        if (transfer->plan.conversion.defined()) all.push_back(&transfer->plan.conversion);
    }
    return all;
}

std::vector<Expr> Op::expressions() const {
    std::vector<Expr> all;
    for (const Expr *e : const_cast<Op *>(this)->expressions()) all.push_back(*e);
    return all;
}

Names Op::reads() const {
    Names names;
    for (const Expr &e : expressions()) names.merge(tiles_in(e));
    if ((is<Reduce>() && !as<Reduce>()->overwrite) || (is<Contract>() && !as<Contract>()->overwrite) ||
        is<CombineLanes>())
        names.insert(tile());
    if (const auto *publish = as<Publish>()) names.insert(publish->source);
    if (const auto *combine = as<CombineWarps>()) names.insert(combine->source);
    if (const auto *wait = as<WaitMatrices>())
        for (const Contract &finished : wait->finished) names.merge(Op(finished).reads());
    if (const auto *nest = as<Nest>())
        for (const Ops *ops : {&nest->body, &nest->otherwise})
            for (const Op &op : *ops) names.merge(op.reads());
    return names;
}

Names Op::writes() const {
    Names names;
    if (is<OnTile>() && !is<LookUp>() && !is<LoadAhead>()) names.insert(tile());
    if (const auto *reduce = as<Reduce>(); reduce != nullptr && !reduce->largest_chain.empty())
        names.insert(reduce->largest_chain);
    if (const auto *nest = as<Nest>())
        for (const Ops *ops : {&nest->body, &nest->otherwise})
            for (const Op &op : *ops) names.merge(op.writes());
    return names;
}

Branch branch_on(const Expr &condition, Ops body, Ops otherwise, Axes axes) {
    return {{{std::move(axes)}, {std::move(body), std::move(otherwise)}, condition}};
}

bool is_asynchronous(const Op &op) {
    return op.is<Contract>() && op.as<Contract>()->instruction->asynchronous;
}

void append(Ops &to, const Ops &more) { to.insert(to.end(), more.begin(), more.end()); }

bool any_op(const Ops &ops, const std::function<bool(const Op &)> &wanted) {
    bool found = false;
    for_each_op(ops, [&](const Op &op) { found = found || wanted(op); });
    return found;
}

void for_each_op(const Ops &ops, const std::function<void(const Op &)> &visit) {
    change_each_op(const_cast<Ops &>(ops), visit);
}

void change_each_op(Ops &ops, const std::function<void(Op &)> &change) {
    for (Op &op : ops) {
        change(op);
        if (auto *nest = op.as<Nest>()) {
            change_each_op(nest->body, change);
            change_each_op(nest->otherwise, change);
        }
    }
}

bool meets(const Names &a, const Names &b) {
    return std::any_of(a.begin(), a.end(), [&](const std::string &name) { return b.count(name) != 0; });
}

bool must_follow(const Op &later, const Op &earlier) {
    return meets(earlier.writes(), later.reads()) || meets(earlier.reads(), later.writes()) ||
           meets(earlier.writes(), later.writes());
}

}  // namespace halation::tile
