#include "generators/backend/passes/passes.h"

namespace halation::tile {
namespace {

// What has been touched since the last barrier.
struct Touched {
    Names read, written;  // shared tiles
    Names outputs;

    void merge(Touched other) {
        read.merge(other.read);
        written.merge(other.written);
        outputs.merge(other.outputs);
    }
    bool operator==(const Touched &other) const {
        return read == other.read && written == other.written && outputs == other.outputs;
    }
    bool conflicts_with(const Touched &later) const {
        return meets(later.read, written) || meets(later.written, read) || meets(later.written, written) ||
               meets(later.outputs, outputs);
    }
};

// Only such a branch can hold a barrier.
bool is_taken_by_all(const Op &op) {
    const auto *branch = op.as<Branch>();
    return branch != nullptr && branch->axes.empty() && is_scalar(branch->condition, {{"warp"}}) &&
           op.role == Role::all;
}

class Inserter {
public:
    explicit Inserter(const Program &program) : program_(program) {}

    void rewrite(Ops &ops, Touched &touched) const {
        for (size_t n = 0; n < ops.size(); n++) {
            if (auto *loop = ops[n].as<Loop>()) {
                rewrite_loop(*loop, touched);
            } else if (is_taken_by_all(ops[n])) {
                Touched other = touched;
                rewrite(ops[n].as<Branch>()->body, touched);
                rewrite(ops[n].as<Branch>()->otherwise, other);
                touched.merge(other);
            } else if (auto *barrier = ops[n].as<Barrier>()) {
                barrier->publishes |= !touched.written.empty();
                touched = {};
            } else if (const Touched own = touched_by(ops[n]); touched.conflicts_with(own)) {
                ops.insert(place_for_barrier(ops, n), Barrier{!touched.written.empty()});
                touched = {};
            } else {
                touched.merge(own);
            }
        }
    }

private:
    const Program &program_;

    // Before the operation, and outside any turn: the other warpgroup would be waiting for that turn to end.
    Ops::iterator place_for_barrier(Ops &ops, size_t before) const {
        const auto place = ops.begin() + static_cast<ptrdiff_t>(before);
        const auto turn = std::find_if(ops.begin(), place, [](const Op &op) { return op.is<BeginTurn>(); });
        if (turn == place || std::any_of(turn, place, [](const Op &op) { return op.is<EndTurn>(); }))
            return place;
        if (turn + 1 != place)
            refuse(program_.func_of(*place), "it needs a barrier in the middle of a turn; drop take_turns");
        return turn;
    }

    void rewrite_loop(Loop &loop, Touched &touched) const {
        for (bool settled = false; !settled;) {
            Touched at_end = touched;
            rewrite(loop.body, at_end);
            at_end.merge(touched);
            settled = at_end == touched;
            touched = at_end;
        }
    }

    // Pipelining has already ordered the filling of copied tiles; only their reads matter here, so that
    // the next work item does not overwrite them.
    Touched touched_by(const Op &op) const {
        const auto unguarded = [&](const Names &names) {
            Names kept;
            for (const std::string &name : names)
                if (program_.tiles.at(name).shared && !program_.tiles.at(name).from_producer)
                    kept.insert(name);
            return kept;
        };
        return {unguarded(op.reads()), op.is<Transfer>() ? Names{} : unguarded(op.writes()),
                op.is<Store>() ? Names{op.as<Store>()->func} : Names{}};
    }
};

}  // namespace

void insert_barriers(Program &program) {
    Touched touched;
    Inserter(program).rewrite(program.consumer, touched);
    if (!touched.read.empty() || !touched.written.empty()) program.consumer.emplace_back(Barrier{});
}

}  // namespace halation::tile
