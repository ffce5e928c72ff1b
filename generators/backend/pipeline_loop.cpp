// Copies are made either by the computing warps, some iterations ahead, or by a producer warpgroup.
#include "generators/backend/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

using Ops = std::vector<Op>;

void append(Ops &to, const Ops &more) { to.insert(to.end(), more.begin(), more.end()); }

Ops for_step(Ops ops, const Expr &step) {
    for (Op &op : ops) {
        op.step = simplify(op.late ? step - 1 : step);
        op.body = for_step(op.body, op.step);
        op.otherwise = for_step(op.otherwise, op.step);
    }
    return ops;
}

Ops as_kind(Ops ops, Kind kind) {
    for (Op &op : ops) op.kind = kind;
    return ops;
}

Op counting(Kind kind, int count, Ops body = {}) {
    Op op(kind);
    op.count = count;
    op.body = std::move(body);
    return op;
}

Op loop_over(int first, const Expr &end, Ops body) {
    Op loop = counting(Kind::loop, first, std::move(body));
    loop.value = end;
    return loop;
}

Op only_if(const Expr &condition, Ops body) {
    Op branch = counting(Kind::branch, 0, std::move(body));
    branch.where = condition;
    return branch;
}

// Removes the operations for which `wanted` holds, and returns them.
Ops take(Ops &ops, const std::function<bool(const Op &)> &wanted) {
    const auto first = std::stable_partition(ops.begin(), ops.end(), std::not_fn(wanted));
    Ops taken(first, ops.end());
    ops.erase(first, ops.end());
    return taken;
}

Ops::iterator after_first_contractions(Ops &ops) {
    const auto is_contraction = [](const Op &op) { return op.kind == Kind::contract; };
    return std::find_if_not(std::find_if(ops.begin(), ops.end(), is_contraction), ops.end(), is_contraction);
}

bool must_follow(const Op &later, const Op &earlier) {
    return meets(earlier.writes(), later.reads()) || meets(earlier.reads(), later.writes()) ||
           meets(earlier.writes(), later.writes());
}

class Pipeliner {
public:
    explicit Pipeliner(Program &program) : program_(program) {
        const auto is_copy = [](const Op &op) { return op.kind == Kind::copy; };
        item_copies_ = take(program.before, is_copy);
        step_copies_ = take(program.body, is_copy);
        for (const Op &op : take(program.after, is_copy))
            refuse(op.tile, "a copy cannot come after the loop");
        for (const Ops *copies : {&item_copies_, &step_copies_})
            for (const Op &copy : *copies) check(tile_of(copy));
    }

    void run() {
        // Loads into registers that depend on no tile start together, at the top of the iteration.
        std::stable_partition(program_.body.begin(), program_.body.end(), [&](const Op &op) {
            const std::vector<const Call *> calls = calls_in(op.value);
            return op.kind == Kind::map && tile_of(op).per_step && op.reads().empty() &&
                   std::any_of(calls.begin(), calls.end(),
                               [](const Call *call) { return call->call_type == Call::Image; });
        });
        if (program_.has_producer()) convert_early();
        delay_stages();
        if (program_.has_producer())
            copy_in_producer();
        else
            copy_ahead();
        append(program_.consumer, program_.after);
        for (Ops *section : program_.sections()) section->clear();
    }

private:
    Program &program_;
    Ops item_copies_, step_copies_;

    const Tile &tile_of(const Op &op) const { return program_.tiles.at(op.tile); }

    void check(const Tile &tile) const {
        const CopyEngine engine = tile.directives.engine;
        if (tile.from_producer && !program_.architecture->has_bulk_copies)
            refuse(tile.name, "async needs barriers in shared memory, which ", program_.architecture->name,
                   " lacks");
        if (tile.from_producer && program_.directives.warps % 4 != 0)
            refuse(tile.name, "async needs the computing warps to be whole groups of 4");
        if (tile.per_step && tile.from_producer != program_.has_producer())
            refuse(tile.name, "once any copy is async, every copy in the loop must be");
        if (engine == CopyEngine::bulk && !tile.from_producer) refuse(tile.name, "a bulk copy must be async");
        if (engine == CopyEngine::registers && (tile.from_producer || tile.depth > 1 || !tile.per_step))
            refuse(tile.name, "a copy through registers must be inside the loop, with no ring and not async");
        if (tile.from_producer) return;
        const Tile &first = tile.per_step ? tile_of(step_copies_[0]) : tile;
        if (tile.depth != (tile.per_step ? first.depth : 1) || engine != first.directives.engine)
            refuse(
                tile.name,
                "without async, the copies in the loop share one engine and depth, and others have no ring");
    }

    // Indices are loaded one copy early, so that no copy waits for them.
    Ops look_up(const Ops &copies, const Expr &step) const {
        return for_step(as_kind(copies, Kind::look_up), min(step, program_.steps - 1));
    }

    // The copies of one step, if there is such a step.
    Op fetch(const Expr &step, Kind kind = Kind::copy) const {
        Ops ops = for_step(as_kind(step_copies_, kind), step);
        append(ops, look_up(step_copies_, step + 1));
        return only_if(step < program_.steps, ops);
    }

    // A ring's last stage is empty until the loop starts, so it can hold a tile that is done with by then.
    void lend_last_stages() {
        std::set<std::string> taken;
        for (const Ops *ops : {&program_.body, &program_.after})
            for (const Op &op : *ops) taken.merge(op.reads());
        std::set<std::string> hosts;
        for (const Op &copy : item_copies_)
            for (const Op &ring : step_copies_) {
                Tile &guest = program_.tiles.at(copy.tile);
                const Tile &host = tile_of(ring);
                if (taken.count(guest.name) == 0 && guest.host.empty() && host.depth > 1 &&
                    host.panel_width() > 0 && guest.stage_bytes() <= host.stage_bytes() &&
                    hosts.insert(host.name).second)
                    guest.host = host.name;
            }
    }

    // Each step has its own registers for indices, so that all the look-ups are in flight together.
    void plan_warm_up() {
        Ops look_ups = as_kind(item_copies_, Kind::look_up), warms = as_kind(item_copies_, Kind::warm);
        for (int step = 0; !step_copies_.empty() && step < tile_of(step_copies_[0]).depth; step++) {
            Ops copies = for_step(step_copies_, min(step, program_.steps - 1));
            for (Op &copy : copies) copy.count = step;
            append(look_ups, as_kind(copies, Kind::look_up));
            warms.push_back(only_if(step < program_.steps, as_kind(copies, Kind::warm)));
        }
        append(look_ups, warms);
        program_.warm_up = program_.steps.defined() ? Ops{only_if(0 < program_.steps, look_ups)} : look_ups;
    }

    void copy_ahead() {
        if (program_.architecture->has_bulk_copies) plan_warm_up();
        lend_last_stages();
        Ops &out = program_.consumer;
        const Op commit(Kind::commit_copies), barrier(Kind::barrier);
        const bool looks_ahead = !step_copies_.empty();
        const int ahead = looks_ahead ? tile_of(step_copies_[0]).depth - 1 : 0;
        if (looks_ahead) out.push_back(only_if(0 < program_.steps, look_up(step_copies_, 0)));
        for (const Op &copy : item_copies_) append(out, {as_kind({copy}, Kind::look_up)[0], copy});
        if (!item_copies_.empty()) out.push_back(commit);

        const Expr step = step_variable();
        Ops body;
        if (looks_ahead && tile_of(step_copies_[0]).directives.engine == CopyEngine::registers) {
            out.push_back(fetch(0, Kind::load_ahead));
            body = {barrier};
            append(body, for_step(as_kind(step_copies_, Kind::store_loaded), step));
            append(body, {barrier, fetch(step + 1, Kind::load_ahead)});
        } else if (ahead > 0) {
            out.push_back(loop_over(0, ahead, {fetch(step), commit}));
        }
        if (looks_ahead && body.empty()) {
            // Copying before the wait keeps one more step in flight, for one more barrier. A lone warp's is
            // free.
            if (ahead == 0 || program_.directives.warps == 1)
                body = {barrier, fetch(step + ahead), commit, counting(Kind::wait_copies, ahead), barrier};
            else
                body = {counting(Kind::wait_copies, ahead - 1), barrier, fetch(step + ahead), commit};
        }
        if (!item_copies_.empty()) append(out, {counting(Kind::wait_copies, ahead), barrier});
        append(out, program_.before);
        append(body, for_step(program_.body, step));
        if (program_.steps.defined()) out.push_back(loop_over(0, program_.steps, body));
    }

    // A shared tile that is made from the producer's alone can be made while the first contractions run.
    void convert_early() {
        Ops &body = program_.body;
        const auto is_conversion = [&](const Op &op) {
            const std::set<std::string> reads = op.reads();
            const Op &map = op.kind == Kind::branch && !op.body.empty() ? op.body[0] : op;
            return map.kind == Kind::map && tile_of(map).shared && tile_of(map).per_step &&
                   std::all_of(reads.begin(), reads.end(), [&](const std::string &name) {
                       return program_.tiles.at(name).from_producer;
                   });
        };
        std::stable_partition(after_first_contractions(body), body.end(), is_conversion);
    }

    // Moves the updates of delayed folds to just behind the body's first contractions.
    void delay_stages() {
        Ops &body = program_.body;
        Ops late = take(body, [&](const Op &op) {
            const std::set<std::string> written = op.writes();
            return !written.empty() && program_.tiles.at(*written.begin()).directives.delayed;
        });
        if (late.empty()) return;
        const std::string fold = *late[0].writes().begin();
        if (!program_.has_producer()) refuse(fold, "delay needs the loop's copies to be async");
        const auto place = after_first_contractions(body);
        for (Op &op : late) {
            op.late = true;
            for (const std::string &name : op.reads()) {
                Tile &input = program_.tiles.at(name);
                if (std::any_of(body.begin(), place,
                                [&](const Op &early) { return early.writes().count(name) != 0; }))
                    refuse(fold, "it cannot be delayed, since the next iteration has by then overwritten ",
                           name);
                if (!input.shared) input.per_step = false;
            }
        }
        for (const Op &op : body)
            if (op.reads().count(fold) != 0) refuse(fold, "it cannot be delayed, since the loop reads it");
        body.insert(place, late.begin(), late.end());
        // Overwriting what the late stages read must wait for them, so let all else go first.
        for (size_t n = body.size(); n-- > 0;) {
            const auto op = body.begin() + static_cast<ptrdiff_t>(n);
            const auto feeds_it = [&](const Op &user) {
                return user.kind == Kind::contract && user.reads().count(op->tile) != 0;
            };
            if (op->late || op->kind != Kind::map || std::none_of(late.begin(), late.end(), feeds_it))
                continue;
            std::rotate(op, op + 1, std::find_if(op + 1, body.end(), [&](const Op &later) {
                            return must_follow(later, *op);
                        }));
        }
    }

    // Puts an await before the first reader of the tile, and a release after the last.
    static bool bracket_readers(Ops &ops, const std::string &tile) {
        std::vector<size_t> readers;
        for (const bool late : {false, true})
            for (size_t n = 0; n < ops.size(); n++)
                if (ops[n].late == late && ops[n].reads().count(tile) != 0) readers.push_back(n);
        if (readers.empty()) return false;
        Op await(Kind::await, tile), release(Kind::release, tile);
        await.late = ops[readers.front()].late;
        release.late = ops[readers.back()].late;
        ops.insert(ops.begin() + static_cast<ptrdiff_t>(readers.back()) + 1, release);
        ops.insert(ops.begin() +
                       static_cast<ptrdiff_t>(readers.front() + (readers.front() > readers.back() ? 1 : 0)),
                   await);
        return true;
    }

    // Each ring has a warp to itself as far as they go, so that a full ring holds up no other.
    void deal_copies_to_warps() {
        Ops of_item;
        for (const Op &copy : item_copies_) append(of_item, {as_kind({copy}, Kind::look_up)[0], copy});
        program_.producer.push_back(only_if(warp_variable() == 1, of_item));
        for (int warp = 2; warp < kProducerWarps; warp++) {
            Ops copies;
            for (size_t n = warp - 2; n < step_copies_.size(); n += kProducerWarps - 2)
                copies.push_back(step_copies_[n]);
            if (copies.empty()) continue;
            Ops body = for_step(copies, step_variable());
            append(body, look_up(copies, step_variable() + 1));
            body.emplace_back(Kind::report_progress);
            Ops ops = look_up(copies, 0);
            ops.push_back(loop_over(0, program_.steps, body));
            program_.producer.push_back(only_if(warp_variable() == warp && 0 < program_.steps, ops));
        }
    }

    void copy_in_producer() {
        Ops &out = program_.consumer;
        for (const Op &copy : take(item_copies_, [&](const Op &op) { return !tile_of(op).from_producer; }))
            append(out, {as_kind({copy}, Kind::look_up)[0], copy});
        if (!out.empty())
            append(out, {Op(Kind::commit_copies), counting(Kind::wait_copies, 0), Op(Kind::barrier)});
        deal_copies_to_warps();
        for (const Op &copy : step_copies_) bracket_readers(program_.body, copy.tile);
        Ops releases, last_releases;
        for (const Op &copy : item_copies_) {
            const auto reads = [&](const Op &op) { return op.reads().count(copy.tile) != 0; };
            const auto reads_late = [&](const Op &op) { return op.late && reads(op); };
            const Ops &body = program_.body;
            const bool to_the_end = std::any_of(program_.after.begin(), program_.after.end(), reads) ||
                                    std::any_of(body.begin(), body.end(), reads_late);
            if (!to_the_end && std::none_of(body.begin(), body.end(), reads) &&
                bracket_readers(program_.before, copy.tile))
                continue;
            out.emplace_back(Kind::await, copy.tile);
            (to_the_end ? last_releases : releases).emplace_back(Kind::release, copy.tile);
        }
        append(program_.after, last_releases);
        append(out, program_.before);
        if (!program_.steps.defined()) return append(out, releases);

        Ops on_time = program_.body;
        const Ops late = take(on_time, [](const Op &op) { return op.late; });
        const Op loop = loop_over(late.empty() ? 0 : 1, program_.steps,
                                  for_step(with_turns(program_.body), step_variable()));
        Ops started = late.empty() ? Ops{} : for_step(on_time, 0);
        started.push_back(loop);
        append(started, releases);
        append(started, for_step(late, program_.steps));
        out.push_back(only_if(0 < program_.steps, started));
        out.back().otherwise = releases;
    }

    // A turn lasts from the first contraction to the last that follows without other work on time.
    Ops with_turns(Ops ops) const {
        if (!program_.directives.take_turns) return ops;
        const auto first =
            std::find_if(ops.begin(), ops.end(), [](const Op &op) { return op.kind == Kind::contract; });
        if (first == ops.end() || program_.directives.warps < 8)
            throw ScheduleError("cannot schedule take_turns: it needs a tile_matmul and at least 8 warps");
        const auto end = std::find_if(first, ops.end(), [](const Op &op) {
            return !op.late && op.kind != Kind::contract && op.kind != Kind::await &&
                   op.kind != Kind::release;
        });
        const ptrdiff_t begin = first - ops.begin();
        ops.insert(end, Op(Kind::end_turn));
        ops.insert(ops.begin() + begin, Op(Kind::begin_turn));
        return ops;
    }
};

}  // namespace

void pipeline_loop(Program &program) { Pipeliner(program).run(); }

}  // namespace halation::tile
