// Warp specialization: a producer warpgroup fills the rings, and runs on into the next work item.
#include "generators/backend/passes/pipelining.h"

namespace halation::tile {
namespace {

// Puts an await before the first reader of the tile, and a release after the last.
bool bracket_readers(Ops &ops, const Tile &ring) {
    const std::string &tile = ring.name;
    std::vector<ptrdiff_t> readers;
    for (const bool late : {false, true})
        for (auto op = ops.begin(); op != ops.end(); ++op)
            if (op->late == late && op->reads().count(tile) != 0) readers.push_back(op - ops.begin());
    if (readers.empty()) return false;
    Op await = Await{{tile}}, release = Release{{tile}};
    await.late = ops[readers.front()].late;
    release.late = ops[readers.back()].late;
    if (release.late && !await.late && ring.depth < 2)
        refuse(ring.func, "a delayed fold still reads it during the next step; give it ring_buffer(2)");
    ops.insert(ops.begin() + readers.back() + 1, release);
    ops.insert(ops.begin() + readers.front() + (readers.front() > readers.back() ? 1 : 0), await);
    return true;
}

// One copy for each tile, as a tile is awaited and released whole.
std::vector<Transfer> first_of_each_tile(std::vector<Transfer> copies) {
    const auto is_later = [](const Transfer &copy) { return copy.plan.first_column > 0; };
    copies.erase(std::remove_if(copies.begin(), copies.end(), is_later), copies.end());
    return copies;
}

// They come after all of a step's copies have started, and so wait for memory only once.
Ops conversions_of(const std::vector<Transfer> &copies) {
    Ops ops;
    for (auto copy = copies.rbegin(); copy != copies.rend(); ++copy)
        if (copy->plan.conversion.defined())
            ops.insert(ops.begin(), Convert{*copy, static_cast<int>(ops.size())});
    return ops;
}

// The producer's loop over the given copies. `starts` are the operations that make them.
Ops copy_each_step(const std::vector<Transfer> &copies, const Ops &starts, const Program &program) {
    Ops body = for_step(starts, step_variable());
    append(body, look_up_for(copies, step_variable() + 1, program));
    append(body, for_step(conversions_of(copies), step_variable()));
    body.emplace_back(ReportProgress{});
    Ops ops = look_up_for(copies, 0, program);
    ops.emplace_back(Loop{{body}, 0, program.steps});
    return ops;
}

// Each ring has a warp to itself as far as they go, so that a full ring holds up no other.
Ops ring_by_ring(const std::vector<Transfer> &copies, const Program &program) {
    Ops producer;
    for (int warp = 2; warp < kProducerWarps; warp++) {
        std::vector<Transfer> own;
        for (size_t n = warp - 2; n < copies.size(); n += kProducerWarps - 2) own.push_back(copies[n]);
        if (!own.empty())
            producer.emplace_back(branch_on(warp_variable() == warp && 0 < program.steps,
                                            copy_each_step(own, each<Copy>(own), program)));
    }
    return producer;
}

bool has_boxes(const Transfer &copy) { return copy.plan.box_rows > 0; }
bool is_divisible(const Transfer &copy) {
    return copy.axes.size() == 2 && !copy.plan.checked && !copy.plan.tries_one_box;
}

// One warp cannot start a gather's pieces, or convert them, as fast as matrix instructions use them up. The
// last warp has the fewest rows, and so also makes the copies that are not divided.
Ops row_by_row(std::vector<Transfer> copies, bool keeps_boxes, const Program &program) {
    Ops starts;
    for (Transfer &copy : copies) {
        if (!is_divisible(copy) || (keeps_boxes && has_boxes(copy))) {
            starts.emplace_back(branch_on(warp_variable() == kProducerWarps - 1, {Copy{copy}}));
            continue;
        }
        CopyPlan &plan = copy.plan = copy.plan.by_rows();
        const int at_once = program.architecture->warp_size / plan.lanes_in_row;
        plan.first_warp = 1;
        plan.warps = kProducerWarps - 1;
        plan.lines = plan.rows = (plan.rows + plan.warps * at_once - 1) / (plan.warps * at_once) * at_once;
        for (IndexLoad &index : plan.index_loads) index.registers += text("_of_", plan.rows);
        starts.emplace_back(Copy{copy});
    }
    return {branch_on(0 < warp_variable() && 0 < program.steps, copy_each_step(copies, starts, program))};
}

// With a tensor map, only the blocks at the ends of a request fail to form boxes.
std::vector<Transfer> expecting_boxes(std::vector<Transfer> copies) {
    for (Transfer &copy : copies) copy.plan.expects_boxes = true;
    return copies;
}

Ops deal_to_warps(const Copies &copies, const Program &program) {
    Ops producer{branch_on(warp_variable() == 1, look_up_and_copy(copies.of_item))};
    const std::vector<Transfer> &of_step = copies.of_step;
    const auto converts = [](const Transfer &copy) { return copy.plan.conversion.defined(); };
    if (std::any_of(of_step.begin(), of_step.end(), converts))
        append(producer, row_by_row(of_step, true, program));
    else if (!program.directives.divides_gathers || of_step.empty() ||
             !std::all_of(of_step.begin(), of_step.end(), is_divisible))
        append(producer, ring_by_ring(of_step, program));
    else if (std::none_of(of_step.begin(), of_step.end(), has_boxes))
        append(producer, row_by_row(of_step, false, program));
    else
        producer.emplace_back(branch_on(Halide::Param<int>(kBoxStarts) != 0,
                                        ring_by_ring(expecting_boxes(of_step), program),
                                        row_by_row(of_step, false, program)));
    return producer;
}

// Ping-pong. A turn lasts from the first contraction to the last that follows without other work on time.
Ops with_turns(Ops ops, const Directives &directives) {
    if (!directives.take_turns) return ops;
    const auto first = std::find_if(ops.begin(), ops.end(), [](const Op &op) { return op.is<Contract>(); });
    if (first == ops.end() || directives.warps < 8)
        throw ScheduleError("cannot schedule take_turns: it needs a tile_matmul and at least 8 warps");
    const auto end = std::find_if(
        first, ops.end(), [](const Op &op) { return !op.late && !op.is<Contract>() && !op.is<Handover>(); });
    const ptrdiff_t begin = first - ops.begin();
    ops.insert(end, EndTurn{});
    ops.insert(ops.begin() + begin, BeginTurn{});
    return ops;
}

// Awaits each tile that is copied once for an item. Returns the releases for a loop of no steps.
Ops await_item_copies(const std::vector<Transfer> &copies, Program &program) {
    Ops releases, last_releases;
    Ops &body = program.body;
    for (const Transfer &copy : copies) {
        const auto reads = [&](const Op &op) { return op.reads().count(copy.tile) != 0; };
        const auto reads_late = [&](const Op &op) { return op.late && reads(op); };
        const bool to_the_end = std::any_of(program.after.begin(), program.after.end(), reads) ||
                                std::any_of(body.begin(), body.end(), reads_late);
        if (!to_the_end && std::none_of(body.begin(), body.end(), reads) &&
            bracket_readers(program.before, program.tiles.at(copy.tile)))
            continue;
        program.consumer.emplace_back(Await{{copy.tile}});
        (to_the_end ? last_releases : releases).emplace_back(Release{{copy.tile}});
        // The next item's copy then runs beside the rest of the last step.
        if (!to_the_end)
            body.insert(std::find_if(body.rbegin(), body.rend(), reads).base(), Release{{copy.tile}, true});
    }
    append(program.after, last_releases);
    return releases;
}

}  // namespace

void copy_in_producer(const Copies &copies, Program &program) {
    const int kept = program.directives.producer_registers;
    if (kept < 24 || kept % 8 != 0)
        throw ScheduleError("cannot schedule producer_registers: it must be a multiple of 8, from 24 on");
    Copies produced{{}, copies.of_step};
    std::vector<Transfer> own;
    for (const Transfer &copy : copies.of_item)
        (program.tiles.at(copy.tile).from_producer ? produced.of_item : own).push_back(copy);
    program.producer = deal_to_warps(produced, program);

    Ops &out = program.consumer;
    out = look_up_and_copy(own);
    if (!own.empty()) append(out, {CommitCopies{}, WaitCopies{0}, Barrier{}});
    for (const Transfer &copy : first_of_each_tile(copies.of_step))
        if (!bracket_readers(program.body, program.tiles.at(copy.tile)))
            append(program.body, {Await{{copy.tile}}, Release{{copy.tile}}});
    const Ops releases = await_item_copies(first_of_each_tile(produced.of_item), program);
    append(out, program.before);
    if (!program.steps.defined()) return append(out, releases);

    // Late operations have nothing to do in the first step, and one more step to do after the last.
    Ops on_time = program.body;
    const Ops late = take(on_time, [](const Op &op) { return op.late; });
    Ops started = late.empty() ? Ops{} : for_step(on_time, 0);
    started.emplace_back(Loop{{for_step(with_turns(program.body, program.directives), step_variable())},
                              late.empty() ? 0 : 1,
                              program.steps});
    append(started, for_step(late, program.steps));
    out.emplace_back(branch_on(0 < program.steps, started, releases));
}

}  // namespace halation::tile
