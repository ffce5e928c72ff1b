// The struct that a program becomes: its functions, their control flow and their synchronization.
#include "generators/backend/print/printer.h"

namespace halation::tile {
namespace {

// Named barrier 0 is the whole CTA's.
constexpr int kComputeBarrier = 1, kFirstTurnBarrier = 2;
constexpr int kRegisterFile = 65536;

class ProgramPrinter {
public:
    ProgramPrinter(const Program &program, const Binding &binding)
        : program_(program), top_(program, binding) {
        for_each_op(program.consumer, [&](const Op &op) {
            if (is_asynchronous(op)) definitions_.insert(wgmma_definition(program, *op.as<Contract>()));
        });
    }

    std::string print_struct(const std::string &name) {
        out_.open("struct ", name);
        out_.line("static constexpr int kWarps = ", warps(),
                  ", kProducerWarps = ", program_.has_producer() ? kProducerWarps : 0,
                  ", kSharedBytes = ", program_.shared_bytes, ";");
        out_.line("struct Rings { uint32_t items, steps; };");
        print_prepare();
        print_role_starts();
        print_function("produce", program_.producer, kProducerWarps);
        print_function("run", program_.consumer, warps());
        out_.close(";");
        std::string source = "namespace halation::tile {\n";
        for (const std::string &definition : definitions_) source += definition;
        return source + out_.source() + "}  // namespace halation::tile\n";
    }

private:
    const Program &program_;
    const Scope top_;
    Writer out_;
    Names definitions_;

    int warps() const { return program_.directives.warps; }
    bool uses_wgmma() const { return !definitions_.empty(); }

    // ---- Functions ----

    // How many warps arrive at a tile's barrier each time that it is filled.
    std::string arrivals(const Ops &ops, const std::string &tile) const {
        std::string sum = "0";
        for (const Op &op : ops) {
            const auto *nest = op.as<Nest>();
            if (op.is<Copy>() && op.tile() == tile)
                sum += text(" + ", op.as<Copy>()->plan.warps);
            else if (op.is<Branch>() && !nest->otherwise.empty())
                sum += text(" + (", top_.print(op.as<Branch>()->condition), " ? ", arrivals(nest->body, tile),
                            " : ", arrivals(nest->otherwise, tile), ")");
            else if (nest != nullptr)
                sum += " + " + arrivals(nest->body, tile);
        }
        return sum;
    }

    void print_prepare() {
        const Writer::Braces braces(out_);
        out_.open("template <class Call> static TILE_DEVICE void prepare(const Call &call)");
        if (!program_.has_producer()) return;
        out_.open("if (thread_index() == 0)");
        for (const auto &[name, tile] : program_.tiles)
            for (int slot = 0; tile.from_producer && slot < tile.depth; slot++) {
                out_.line("barrier_init(shared_base() + ", tile.barriers + 8 * slot, ", ",
                          arrivals(program_.producer, name), ");");
                out_.line("barrier_init(shared_base() + ", tile.barriers + 8 * (tile.depth + slot), ", ",
                          warps(), ");");
            }
        if (program_.architecture->has(kBulkCopies)) out_.line("fence_async_proxy();");
        for_each_op(program_.producer, [&](const Op &op) {
            const auto *copy = op.as<Copy>();
            if (copy == nullptr || (copy->plan.box_rows == 0 && !copy->plan.tries_one_box)) return;
            const std::string name = plain_name(copy->plan.buffer.name());
            out_.line("if (",
                      copy->plan.tries_one_box ? top_.bound(name + "_box") + "[0]" : top_.bound(kBoxStarts),
                      " != 0) prefetch_map(&", top_.bound(name + "_map"), ");");
        });
    }

    // The producer needs few registers, and hands the rest to the computing warps.
    void print_role_starts() {
        const int all_warps = warps() + kProducerWarps, producer = program_.directives.producer_registers;
        const int at_launch = kRegisterFile / program_.directives.resident_blocks / (all_warps * 32) / 8 * 8;
        const int consumer =
            std::min(248, (at_launch * all_warps - producer * kProducerWarps) / warps() / 8 * 8);
        const bool trades = program_.has_producer() && program_.architecture->has(kRegisterTrading) &&
                            at_launch < 248 && producer < at_launch;
        out_.open("static TILE_DEVICE void begin_producer()");
        if (trades) out_.line("shrink_registers<", producer, ">();");
        out_.close();
        out_.open("static TILE_DEVICE void begin_consumer()");
        if (trades) out_.line("grow_registers<", consumer, ">();");
        if (program_.directives.take_turns && program_.has_producer())
            out_.line("if (warp_index() / 4 == ", warps() / 4 - 1, ") arrive_named(", kFirstTurnBarrier,
                      ", 256);");
        out_.close();
    }

    void print_function(const char *name, const Ops &ops, int role_warps) {
        const Writer::Braces braces(out_);
        const bool produces = &ops == &program_.producer;
        out_.open("template <class Call, class Item", produces ? ", class Progress" : "",
                  "> static TILE_DEVICE void ", name, "(const Call &call, const Item &item", ", Rings &rings",
                  produces ? ", Progress progress)" : ")");
        if (ops.empty()) return;
        out_.line("const uint32_t shared = shared_base(), lane = lane_index(), warp = ",
                  role_warps > 1 ? text("uint32_t(warp_index()) % ", role_warps) : "0", ";");
        declare_copy_state(out_, top_, ops);
        if (!produces) declare_tiles(false);
        declare_calm_flags(ops);
        const auto has_loop = [](const Op &op) {
            return any_op({op}, [](const Op &in) { return in.is<Loop>(); });
        };
        const auto after_loop = std::find_if(ops.rbegin(), ops.rend(), has_loop).base();
        print_ops({ops.begin(), after_loop});
        if (program_.directives.recomputes_indices && !produces) {
            // There are never so many items, but no compiler knows that.
            out_.open();
            out_.line("const uint32_t lane = (uint32_t(thread_index()) + (rings.items >> 31)) % kWarpSize;");
        }
        print_ops({after_loop, ops.end()});
        out_.line("rings.items++;");
        if (program_.steps.defined()) out_.line("rings.steps += ", top_.print(max(program_.steps, 0)), ";");
    }

    // Tiles of one step are declared anew for each, so that the compiler sees that nothing flows through
    // them. The others start as zeros: NVIDIA's assembler holds a register from the kernel's start for any
    // value that some path leaves undefined.
    void declare_tiles(bool per_step) {
        for (const auto &[name, tile] : program_.tiles) {
            if (tile.shared || tile.per_step != per_step) continue;
            std::string shape;
            for (size_t n = tile.layout.size(); n > 0; n--)
                shape += text("[", tile.layout[n - 1].registers() / (tile.packed && n == 1 ? 2 : 1), "]");
            out_.line(tile.packed ? "uint32_t" : type_name(tile.type), " ", array_name(name), shape,
                      per_step ? ";" : "{};");
        }
    }

    // Says whether the attempt's next step starts with a try.
    static std::string calm_flag(const Attempt &attempt) {
        return array_name(attempt.body.front().tile()) + "calm";
    }

    void declare_calm_flags(const Ops &ops) {
        Names declared;
        for_each_op(ops, [&](const Op &op) {
            if (const auto *attempt = op.as<Attempt>();
                attempt != nullptr && declared.insert(calm_flag(*attempt)).second)
                out_.line("uint32_t ", calm_flag(*attempt), " = ", top_.print(attempt->starts_calm), ";");
        });
    }

    static bool computes(const Ops &ops) {
        return any_op(ops, [](const Op &op) { return op.is<OnTile>() && !op.is<Transfer>(); });
    }

    // ---- Operations ----

    void print_ops(const Ops &ops) {
        for (const Op &op : ops) {
            const Scope scope = op.step.defined() ? top_.with("step", top_.print(op.step)) : top_;
            if (op.is<Store>() || (op.is<OnTile>() && !op.is<LookUp>()))
                out_.line("// ", op.is<Store>() ? op.as<Store>()->func : op.tile());
            const Writer::Braces braces(out_);
            std::visit([&](const auto &kind) { print_op(scope, kind); }, op.what);
        }
    }

    template <class Kind>
    void print_op(const Scope &scope, const Kind &kind) {
        print(out_, scope, kind);
    }

    void print_op(const Scope &scope, const Contract &contract) {
        (contract.instruction->asynchronous ? print_wgmma : print_mma)(out_, scope, contract);
    }

    void print_op(const Scope & /*scope*/, const CommitCopies & /*commit*/) { out_.line("commit_copies();"); }

    void print_op(const Scope & /*scope*/, const WaitCopies &wait) {
        out_.line("wait_copies<", wait.pending, ">();");
        const auto is_direct = [](const auto &named) {
            return named.second.directives.engine == CopyEngine::direct;
        };
        if (wait.pending == 0 && std::any_of(program_.tiles.begin(), program_.tiles.end(), is_direct))
            out_.line("wait_direct_copies();");
    }

    void print_op(const Scope & /*scope*/, const Barrier &barrier) {
        if (uses_wgmma() && barrier.publishes) out_.line("fence_async_proxy();");
        if (program_.has_producer())
            out_.line("sync_named(", kComputeBarrier, ", ", warps() * program_.architecture->warp_size, ");");
        else
            out_.line(warps() > 1 ? "sync_cta();" : "sync_warp();");
    }

    void print_op(const Scope &scope, const Await &await) {
        const Tile &tile = scope.tile(await.tile);
        out_.line("barrier_wait(", scope.ring_barrier(tile, false), ", ", scope.fills(tile), " / ",
                  tile.depth, " % 2);");
        if (uses_wgmma()) out_.line("acquire_async_proxy();");
    }

    void print_op(const Scope &scope, const Release &release) {
        out_.line("sync_warp();");
        out_.line("if (lane == 0",
                  release.in_last_step ? " && " + scope.print(step_variable() + 1 == program_.steps) : "",
                  ") barrier_arrive(", scope.ring_barrier(scope.tile(release.tile), true), ");");
    }

    void print_op(const Scope &scope, const ReportProgress & /*report*/) {
        out_.line("progress(", scope.print(program_.steps), " - 1 - step);");
    }

    void print_op(const Scope & /*scope*/, const BeginTurn & /*begin*/) {
        out_.line("sync_named(", kFirstTurnBarrier, " + warp / 4, 256);");
    }

    void print_op(const Scope & /*scope*/, const EndTurn & /*end*/) {
        out_.line("arrive_named(", kFirstTurnBarrier, " + (warp / 4 + 1) % ", warps() / 4, ", 256);");
    }

    // Declares `holds`, for the thread's own elements.
    void print_test(const Scope &scope, const Axes &axes, const Expr &condition) {
        const auto *below = condition.as<Halide::Internal::LT>();
        const auto varies = [&](const Axis &axis) { return uses(below->b, axis); };
        if (axes.size() == 2 && below != nullptr && below->a.type() == Halide::Float(32) &&
            std::none_of(axes.begin(), axes.end(), varies))
            return print_test_of_largest(scope, axes, below->a, below->b);
        out_.line("bool holds = true;");
        const Writer::Braces loops(out_);
        const Scope here = each_register(out_, scope, axes);
        out_.line("holds &= ", here.print(condition), ";");
    }

    // Each comparison would wait for the one before it, but maxima can go in several chains.
    void print_test_of_largest(const Scope &scope, const Axes &axes, const Expr &value, const Expr &bound) {
        out_.line("float largest[] = {-3e38F, -3e38F, -3e38F, -3e38F};");
        {
            const Writer::Braces loops(out_);
            const Scope here = each_register(out_, scope, axes);
            out_.line("largest[r0 % 4] = maximum(largest[r0 % 4], ", here.print(value), ");");
        }
        out_.line(
            "const bool holds = maximum(maximum(largest[0], largest[1]), maximum(largest[2], largest[3])) < ",
            scope.print(bound), ";");
    }

    void print_op(const Scope &scope, const Attempt &attempt) {
        const std::string calm = calm_flag(attempt);
        // A flag in place of the break would leave the try's results undefined on a path; see declare_tiles.
        out_.open("do");
        {
            const Writer::Braces first_try(out_);
            out_.open("if (__builtin_expect(", calm, " != 0, 1))");
            print_ops(attempt.body);
            print_test(scope, attempt.axes, attempt.condition);
            out_.line("if (__builtin_expect(all_lanes(holds), 1)) break;");
        }
        print_ops(attempt.otherwise);
        print_test(scope, attempt.axes, attempt.calm);
        out_.line(calm, " = all_lanes(holds);");
        out_.close(" while (false);");
    }

    void print_op(const Scope &scope, const Branch &branch) {
        const bool is_uniform = is_scalar(branch.condition, branch.axes);
        if (!is_uniform) {
            out_.open();
            print_test(scope, branch.axes, branch.condition);
        }
        out_.open("if (", is_uniform ? scope.print(branch.condition) : "all_lanes(holds)", ")");
        // A step that is peeled off the loop needs its tiles too.
        if (std::any_of(branch.body.begin(), branch.body.end(), [](const Op &op) { return op.is<Loop>(); }) &&
            computes(branch.body))
            declare_tiles(true);
        print_ops(branch.body);
        if (branch.otherwise.empty()) return;
        out_.open_else();
        print_ops(branch.otherwise);
    }

    void print_op(const Scope &scope, const Loop &loop) {
        out_.open("TILE_UNROLL_BY(1) for (int32_t step = ", loop.first, "; step < ", scope.print(loop.end),
                  "; step++)");
        if (computes(loop.body)) declare_tiles(true);
        print_ops(loop.body);
    }

    void print_op(const Scope &scope, const Slices &slices) {
        const Tile &anchor = scope.tile(slices.anchor), &packed = scope.tile(slices.body.back().tile());
        out_.line("uint32_t zero = hidden_zero();");
        out_.unrolled("slice", packed.layout[0].registers(), kSlice);
        {
            // The anchor seems to depend on the slice before the last.
            const Writer::Braces from_third_slice(out_);
            out_.open("if (slice >= ", 2 * kSlice, ")");
            {
                const Writer::Braces loops(out_);
                out_.unrolled("r", packed.layout[1].registers());
                out_.unrolled("w", kSlice / 2);
                out_.line("zero &= ", array_name(packed.name), "[r][slice / 2 - ", kSlice, " + w];");
            }
            const std::string element =
                each_register(out_, scope, anchor.axes()).element(anchor.name, anchor.axes());
            out_.line(element, " = bit_cast<", type_name(anchor.type), ">(bit_cast<uint32_t>(", element,
                      ") | zero);");
        }
        print_ops(slices.body);
    }
};

}  // namespace

std::string print_source(const Program &program, const std::string &name, const Binding &binding) {
    return ProgramPrinter(program, binding).print_struct(name);
}

}  // namespace halation::tile
