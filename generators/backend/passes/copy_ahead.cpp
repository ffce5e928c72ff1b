// A multistage pipeline: the computing warps start each copy as many iterations ahead as its ring allows.
#include "generators/backend/passes/pipelining.h"

namespace halation::tile {
namespace {

// A ring's last stage is empty until the loop starts, so it can hold a tile that is done with by then.
void lend_last_stages(const Copies &copies, Program &program) {
    Names no_guests, hosts;
    for (const Ops *ops : {&program.body, &program.after})
        for (const Op &op : *ops) no_guests.merge(op.reads());
    // An asynchronous instruction needs an alignment that a host may lack.
    for (const Op &op : program.before)
        if (is_asynchronous(op)) no_guests.merge(op.reads());
    for (const Transfer &copy : copies.of_item)
        for (const Transfer &ring : copies.of_step) {
            Tile &guest = program.tiles.at(copy.tile);
            const Tile &host = program.tiles.at(ring.tile);
            if (no_guests.count(guest.name) == 0 && guest.host.empty() && host.depth > 1 &&
                host.panel_width() > 0 && guest.stage_bytes() <= host.stage_bytes() &&
                hosts.insert(host.name).second)
                guest.host = host.name;
        }
}

// The copies of one step, if there is such a step.
template <class Phase>
Op fetch(const Copies &copies, const Expr &step, const Program &program) {
    Ops ops = for_step(each<Phase>(copies.of_step), step);
    append(ops, look_up_for(copies.of_step, step + 1, program));
    return branch_on(step < program.steps, ops);
}

// Loads return in order. Behind the next step's copies, this step's own would wait for all of those. So they
// go first, with the work in registers that needs only them.
Ops::iterator after_first_loads(Ops &ops, const Program &program) {
    Names loaded;
    return std::find_if_not(ops.begin(), ops.end(), [&](const Op &op) {
        const Names reads = op.reads();
        const bool follows = (op.is<Map>() || op.is<Reduce>() || op.is<CombineLanes>()) && !reads.empty() &&
                             std::includes(loaded.begin(), loaded.end(), reads.begin(), reads.end());
        if (!(only_loads(op, program) || follows) || program.tiles.at(op.tile()).shared) return false;
        loaded.insert(op.tile());
        return true;
    });
}

// The copies for the next step, if there is one. Without a branch around them, the assembler can work out
// their addresses among the products before the barrier.
Ops copy_next(std::vector<Transfer> copies, const Program &program) {
    const Expr next = step_variable() + 1;
    if (std::any_of(copies.begin(), copies.end(), [](const Transfer &copy) { return copy.plan.checked; }))
        return {branch_on(next < program.steps, for_step(each<Copy>(copies), next))};
    for (Transfer &copy : copies) copy.plan.may_pass_end = true;
    return for_step(each<Copy>(copies), next);
}

// See Directives::staggers_copies. Adds the first step's copies to `prologue`, and the next step's to the
// middle and the end of `step_ops`.
void stagger(const Copies &copies, Ops &prologue, Ops &step_ops, const Program &program) {
    const auto middle = after_first_contractions(step_ops);
    std::vector<Transfer> early, late;
    for (const Transfer &copy : copies.of_step) {
        const Tile &tile = program.tiles.at(copy.tile);
        const auto reads = [&](const Op &op) { return op.reads().count(tile.name) != 0; };
        const bool is_early = std::any_of(step_ops.begin(), middle, reads);
        if (tile.depth > 1 || tile.directives.engine != CopyEngine::asynchronous ||
            (is_early && std::any_of(middle, step_ops.end(), reads)))
            refuse(tile.func,
                   "staggers_copies needs it to be copied asynchronously, with no ring, and to be read "
                   "only by the first contractions or only after them");
        (is_early ? early : late).push_back(copy);
    }
    Ops first_late = for_step(each<Copy>(late), 0);
    append(first_late, look_up_for(copies.of_step, 1, program));
    append(prologue, {branch_on(0 < program.steps, for_step(each<Copy>(early), 0)), CommitCopies{},
                      branch_on(0 < program.steps, first_late), CommitCopies{}, WaitCopies{1}, Barrier{}});
    const auto hand_over = [&](const std::vector<Transfer> &group) {
        Ops ops{WaitCopies{0}, Barrier{}};
        append(ops, copy_next(group, program));
        ops.emplace_back(CommitCopies{});
        return ops;
    };
    const Ops after_first_half = hand_over(early);
    step_ops.insert(middle, after_first_half.begin(), after_first_half.end());
    append(step_ops, hand_over(late));
    append(step_ops, look_up_for(copies.of_step, step_variable() + 2, program));
}

}  // namespace

void copy_ahead(const Copies &copies, Program &program) {
    const Tile *ring = copies.of_step.empty() ? nullptr : &program.tiles.at(copies.of_step[0].tile);
    const int ahead = ring != nullptr ? ring->depth - 1 : 0;
    lend_last_stages(copies, program);

    Ops &out = program.consumer;
    if (ring != nullptr)
        out.emplace_back(branch_on(0 < program.steps, look_up_for(copies.of_step, 0, program)));
    append(out, look_up_and_copy(copies.of_item));
    if (!copies.of_item.empty()) out.emplace_back(CommitCopies{});

    const Expr step = step_variable();
    Ops body, rest = for_step(program.body, step);
    const bool staggers = ring != nullptr && program.directives.staggers_copies;
    if (staggers) {
        stagger(copies, out, rest, program);
    } else if (ring != nullptr && ring->directives.engine == CopyEngine::registers) {
        out.push_back(fetch<LoadAhead>(copies, 0, program));
        body = {Barrier{}};
        append(body, for_step(each<StoreLoaded>(copies.of_step), step));
        append(body, {Barrier{}, fetch<LoadAhead>(copies, step + 1, program)});
    } else if (ring != nullptr) {
        if (ahead > 0)
            out.emplace_back(Loop{{{fetch<Copy>(copies, step, program), CommitCopies{}}}, 0, ahead});
        const Op next = fetch<Copy>(copies, step + ahead, program);
        // Copying before the wait keeps one more step in flight, for one more barrier. A lone warp's is free.
        // Direct loads can only be waited for all at once.
        if (ring->directives.engine == CopyEngine::direct)
            body = {WaitCopies{0}, Barrier{}, next, CommitCopies{}};
        else if (ahead == 0 || program.directives.warps == 1)
            body = {Barrier{}, next, CommitCopies{}, WaitCopies{ahead}, Barrier{}};
        else
            body = {WaitCopies{ahead - 1}, Barrier{}, next, CommitCopies{}};
    }
    if (!copies.of_item.empty() && !staggers) append(out, {WaitCopies{ahead}, Barrier{}});
    append(out, program.before);
    rest.insert(after_first_loads(rest, program), body.begin(), body.end());
    if (program.steps.defined()) out.emplace_back(Loop{{rest}, 0, program.steps});
}

}  // namespace halation::tile
