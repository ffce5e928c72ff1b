// The struct that a program becomes: its functions, their control flow and their synchronization.
#include "generators/backend/printer.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

// Named barrier 0 is the whole block's.
constexpr int kComputeBarrier = 1, kFirstTurnBarrier = 2;
constexpr int kRegisterFile = 65536;

class ProgramPrinter {
public:
    ProgramPrinter(const Program &program, const Binding &binding)
        : program_(program), out_(program, binding) {
        for_each_op(program.consumer, [&](const Op &op) {
            if (op.kind == Kind::contract && op.instruction->asynchronous)
                definitions_.insert(wgmma_definition(program, op));
        });
    }

    std::string print(const std::string &name) {
        out_.open("struct ", name);
        out_.line("static constexpr int kWarps = ", warps(),
                  ", kProducerWarps = ", program_.has_producer() ? kProducerWarps : 0,
                  ", kSharedBytes = ", program_.shared_bytes, ";");
        out_.line("struct Rings { uint32_t items, steps; };");
        print_prepare();
        print_role_starts();
        print_function("produce", program_.producer, kProducerWarps);
        print_function("warm_up", program_.warm_up, warps());
        print_function("run", program_.consumer, warps());
        out_.close(";");
        std::string source = "namespace halation::tile {\n";
        for (const std::string &definition : definitions_) source += definition;
        return source + out_.source() + "}  // namespace halation::tile\n";
    }

private:
    const Program &program_;
    Printer out_;
    std::set<std::string> definitions_;

    int warps() const { return program_.directives.warps; }
    bool uses_wgmma() const { return !definitions_.empty(); }

    void print_prepare() {
        const Printer::Block block(out_);
        out_.open("template <class Call> static TILE_DEVICE void prepare(const Call &call)");
        if (!program_.has_producer()) return;
        out_.open("if (thread_index() == 0)");
        for (const auto &[name, tile] : program_.tiles)
            for (int slot = 0; tile.from_producer && slot < tile.depth; slot++) {
                out_.line("barrier_init(shared_base() + ", tile.barriers + 8 * slot, ", 1);");
                out_.line("barrier_init(shared_base() + ", tile.barriers + 8 * (tile.depth + slot), ", ",
                          warps(), ");");
            }
        out_.line("fence_async_proxy();");
        for_each_op(program_.producer, [&](const Op &op) {
            if (op.kind != Kind::copy || program_.tiles.at(op.tile).directives.engine != CopyEngine::bulk)
                return;
            if (const std::optional<GuardedLoad> source = as_guarded_load(op.value))
                out_.line("if (", out_.binding("box_starts"), " != 0) prefetch_map(&",
                          out_.binding(plain_name(source->load->param.name()) + "_map"), ");");
        });
    }

    // The producer needs few registers, and hands the rest to the computing warps.
    void print_role_starts() {
        const int block_warps = warps() + kProducerWarps, producer = program_.directives.producer_registers;
        const int at_launch =
            kRegisterFile / program_.directives.resident_blocks / (block_warps * 32) / 8 * 8;
        const int consumer =
            std::min(248, (at_launch * block_warps - producer * kProducerWarps) / warps() / 8 * 8);
        const bool trades = program_.has_producer() && at_launch < 248 && producer < at_launch;
        if (trades && (producer < 24 || producer % 8 != 0))
            throw ScheduleError("cannot schedule producer_registers: it must be a multiple of 8, from 24 on");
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

    void print_function(const char *name, const std::vector<Op> &ops, int role_warps) {
        const Printer::Block block(out_);
        const bool produces = &ops == &program_.producer, warms = &ops == &program_.warm_up;
        out_.open("template <class Call, class Item", produces ? ", class Progress" : "",
                  "> static TILE_DEVICE void ", name, "(const Call &call, const Item &item",
                  warms ? "" : ", Rings &rings", produces ? ", Progress progress)" : ")");
        out_.peeks = warms;
        if (ops.empty()) return;
        out_.line("const uint32_t shared = shared_base(), lane = lane_index(), warp = ",
                  role_warps > 1 ? text("uint32_t(warp_index()) % ", role_warps) : "0", ";");
        std::set<std::string> declared;
        for_each_op(ops, [&](const Op &op) {
            if (op.kind != Kind::look_up || !declared.insert(text(op.tile, " ", op.count)).second) return;
            out_.begin(op);
            declare_copy_state(out_, op, declared);
        });
        if (warms) return print_ops(ops);
        if (!produces) declare_tiles(false);
        print_ops(ops);
        out_.begin(Op());
        out_.line("rings.items++;");
        if (program_.steps.defined()) out_.line("rings.steps += ", out_.print(max(program_.steps, 0)), ";");
    }

    // Tiles of one step are declared anew for each, so that the compiler sees that nothing flows through
    // them.
    void declare_tiles(bool per_step) {
        for (const auto &[name, tile] : program_.tiles) {
            if (tile.shared || tile.per_step != per_step) continue;
            std::string shape;
            for (size_t n = tile.layout.size(); n > 0; n--)
                shape += text("[", tile.layout[n - 1].registers() / (tile.packed && n == 1 ? 2 : 1), "]");
            out_.line(tile.packed ? "uint32_t" : type_name(tile.type), " ", array_name(name), shape, ";");
        }
    }

    void print_ops(const std::vector<Op> &ops) {
        for (const Op &op : ops) {
            out_.begin(op);
            if (!op.tile.empty() && op.kind != Kind::look_up) out_.line("// ", op.tile);
            print_op(op);
        }
    }

    void print_op(const Op &op) {
        switch (op.kind) {
            case Kind::copy:
            case Kind::look_up:
            case Kind::warm:
            case Kind::load_ahead:
            case Kind::store_loaded:
                return print_copy(out_, op);
            case Kind::store:
                return print_store(out_, op);
            case Kind::map:
                return print_map(out_, op);
            case Kind::reduce:
            case Kind::combine_lanes:
            case Kind::publish:
            case Kind::combine_warps:
                return print_reduction(out_, op);
            case Kind::contract:
                return print_contraction(out_, op);
            case Kind::wait_matrices:
                return print_matrix_wait(out_, op);
            case Kind::commit_copies:
                return out_.line("commit_copies();");
            case Kind::wait_copies:
                return out_.line("wait_copies<", op.count, ">();");
            case Kind::barrier:
                return print_barrier();
            case Kind::await:
            case Kind::release:
                return print_handover(op);
            case Kind::report_progress:
                return out_.line("progress(", out_.print(program_.steps), " - 1 - step);");
            case Kind::begin_turn:
                return out_.line("sync_named(", kFirstTurnBarrier, " + warp / 4, 256);");
            case Kind::end_turn:
                return out_.line("arrive_named(", kFirstTurnBarrier, " + (warp / 4 + 1) % ", warps() / 4,
                                 ", 256);");
            case Kind::branch:
                return print_branch(op);
            case Kind::attempt:
                return print_attempt(op);
            case Kind::loop:
                return print_loop(op);
        }
    }

    void print_barrier() {
        if (uses_wgmma()) out_.line("fence_async_proxy();");
        if (program_.has_producer())
            out_.line("sync_named(", kComputeBarrier, ", ", warps() * program_.architecture->warp_size, ");");
        else
            out_.line(warps() > 1 ? "sync_block();" : "sync_warp();");
    }

    void print_handover(const Op &op) {
        const Tile &tile = program_.tiles.at(op.tile);
        if (op.kind == Kind::release) {
            out_.line("sync_warp();");
            return out_.line("if (lane == 0) barrier_arrive(", out_.ring_barrier(tile, true), ");");
        }
        out_.line("barrier_wait(", out_.ring_barrier(tile, false), ", ", out_.fills(tile), " / ", tile.depth,
                  " % 2);");
        if (uses_wgmma()) out_.line("acquire_async_proxy();");
    }

    static bool holds_loop(const std::vector<Op> &ops) {
        return std::any_of(ops.begin(), ops.end(), [](const Op &op) { return op.kind == Kind::loop; });
    }

    void print_test(const Op &op) {
        const Printer::Block loops(out_);
        out_.each_register(op.axes, 0, op.axes.size());
        out_.line("holds &= ", out_.print(op.where), ";");
    }

    void print_attempt(const Op &op) {
        const Printer::Block block(out_);
        out_.open();
        print_try(out_, op.body);
        out_.begin(op);
        out_.line("bool holds = true;");
        print_test(op);
        out_.open("if (__builtin_expect(!all_lanes(holds), 0))");
        print_ops(op.otherwise);
    }

    void print_branch(const Op &op) {
        const Printer::Block block(out_);
        std::string condition;
        if (is_scalar(op.where, op.axes)) {
            condition = out_.print(op.where);
        } else {
            out_.open();
            out_.line("bool holds = true;");
            print_test(op);
            condition = "all_lanes(holds)";
        }
        out_.open("if (", condition, ")");
        if (holds_loop(op.body) && !op.reads().empty())
            declare_tiles(true);  // for the step that is peeled off the loop
        print_ops(op.body);
        if (op.otherwise.empty()) return;
        out_.close(" else");
        out_.open();
        print_ops(op.otherwise);
    }

    void print_loop(const Op &op) {
        const Printer::Block block(out_);
        out_.open("TILE_UNROLL_BY(1) for (int32_t step = ", op.count, "; step < ", out_.print(op.value),
                  "; step++)");
        if (std::any_of(op.body.begin(), op.body.end(),
                        [](const Op &inner) { return !inner.reads().empty(); }))
            declare_tiles(true);
        print_ops(op.body);
    }
};

}  // namespace

std::string print_source(const Program &program, const std::string &name, const Binding &binding) {
    return ProgramPrinter(program, binding).print(name);
}

}  // namespace halation::tile
