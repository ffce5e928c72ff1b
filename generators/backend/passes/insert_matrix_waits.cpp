#include "generators/backend/passes/passes.h"

namespace halation::tile {
namespace {

bool is_barrier(const Op &op) { return op.is<Barrier>(); }

// Nothing is in flight at either end of a list of operations.
class Waiter {
public:
    explicit Waiter(const Program &program) : program_(program) {}

    Ops rewrite(const Ops &ops) {
        for (Op op : ops) {
            if (op.is<Release>() && postpone(op)) continue;
            if (auto *nest = op.as<Nest>();
                nest != nullptr && (op.is<Loop>() || any_op({op}, is_asynchronous))) {
                finish(in_flight_.size());
                *nest = {Waiter(program_).rewrite(nest->body), Waiter(program_).rewrite(nest->otherwise)};
            }
            finish(conflicts_with(op));
            out_.push_back(op);
            if (is_asynchronous(op)) in_flight_.push_back({*op.as<Contract>(), op.late, {}});
        }
        finish(in_flight_.size());
        return out_;
    }

private:
    struct InFlight {
        Contract contract;
        bool late;
        Ops releases;  // of the tiles that it was the last to read
    };
    const Program &program_;
    std::vector<InFlight> in_flight_;
    Ops out_;

    bool postpone(const Op &release) {
        const std::string &tile = release.as<Release>()->tile;
        for (auto flight = in_flight_.rbegin(); flight != in_flight_.rend(); ++flight) {
            if ((flight->contract.a.tile != tile && flight->contract.b.tile != tile) ||
                flight->late != release.late)
                continue;
            flight->releases.push_back(release);
            return true;
        }
        return false;
    }

    // After a barrier, other warps may overwrite such a tile.
    bool is_unguarded(const Operand &operand) const {
        const Tile &tile = program_.tiles.at(operand.tile);
        return tile.shared && !tile.from_producer;
    }

    // How many of the oldest contractions must finish before `op` starts.
    size_t conflicts_with(const Op &op) const {
        const Names reads = op.reads(), writes = op.writes();
        for (size_t n = in_flight_.size(); n > 0; n--) {
            const Contract &running = in_flight_[n - 1].contract;
            if (any_op({op}, is_barrier) && (is_unguarded(running.a) || is_unguarded(running.b))) return n;
            // The hardware keeps a chain of sums into one accumulator in order.
            if (is_asynchronous(op) && op.tile() == running.tile) continue;
            if (reads.count(running.tile) != 0 ||
                meets(writes, {running.tile, running.a.tile, running.b.tile}))
                return n;
        }
        return 0;
    }

    void finish(size_t count) {
        if (count == 0) return;
        WaitMatrices wait{static_cast<int>(in_flight_.size() - count)};
        Ops releases;
        for (size_t n = 0; n < count; n++) {
            wait.finished.push_back(in_flight_[n].contract);
            append(releases, in_flight_[n].releases);
        }
        in_flight_.erase(in_flight_.begin(), in_flight_.begin() + static_cast<ptrdiff_t>(count));
        out_.emplace_back(wait);
        append(out_, releases);
    }
};

}  // namespace

void insert_matrix_waits(Program &program) { program.consumer = Waiter(program).rewrite(program.consumer); }

}  // namespace halation::tile
