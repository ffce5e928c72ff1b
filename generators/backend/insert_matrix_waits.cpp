#include "generators/backend/passes.h"

namespace halation::tile {
using namespace Halide::Internal;

namespace {

bool is_asynchronous(const Op &op) { return op.kind == Kind::contract && op.instruction->asynchronous; }

bool is_barrier(const Op &op) { return op.kind == Kind::barrier; }

bool holds(const Op &op, bool (*wanted)(const Op &)) {
    bool found = false;
    for (const std::vector<Op> *nested : {&op.body, &op.otherwise})
        for_each_op(*nested, [&](const Op &inner) { found = found || wanted(inner); });
    return found;
}

// Nothing is in flight at either end of a list of operations.
class Waiter {
public:
    explicit Waiter(const Program &program) : program_(program) {}

    std::vector<Op> rewrite(const std::vector<Op> &ops) {
        for (Op op : ops) {
            if (op.kind == Kind::release && postpone(op)) continue;
            if (op.kind == Kind::loop || holds(op, is_asynchronous)) {
                retire(in_flight_.size());
                op.body = Waiter(program_).rewrite(op.body);
                op.otherwise = Waiter(program_).rewrite(op.otherwise);
            }
            retire(conflicts_with(op));
            out_.push_back(op);
            if (is_asynchronous(op)) in_flight_.push_back({op, {}});
        }
        retire(in_flight_.size());
        return out_;
    }

private:
    struct InFlight {
        Op contraction;
        std::vector<Op> releases;  // of the tiles that it was the last to read
    };
    const Program &program_;
    std::vector<InFlight> in_flight_;
    std::vector<Op> out_;

    bool postpone(const Op &release) {
        for (auto flight = in_flight_.rbegin(); flight != in_flight_.rend(); ++flight) {
            const Op &reader = flight->contraction;
            if (reader.reads().count(release.tile) == 0 || reader.late != release.late) continue;
            flight->releases.push_back(release);
            return true;
        }
        return false;
    }

    // After a barrier, other warps may overwrite such a tile.
    bool reads_unguarded_tile(const Op &contraction) const {
        const auto is_unguarded = [&](const Operand &operand) {
            const Tile &tile = program_.tiles.at(operand.tile);
            return tile.shared && !tile.from_producer;
        };
        return is_unguarded(contraction.a) || is_unguarded(contraction.b);
    }

    // How many of the oldest contractions must finish before `op` starts.
    size_t conflicts_with(const Op &op) const {
        const std::set<std::string> reads = op.reads(), writes = op.writes();
        for (size_t n = in_flight_.size(); n > 0; n--) {
            const Op &running = in_flight_[n - 1].contraction;
            if ((is_barrier(op) || holds(op, is_barrier)) && reads_unguarded_tile(running)) return n;
            // The hardware keeps a chain of sums into one accumulator in order.
            if (is_asynchronous(op) && op.tile == running.tile) continue;
            if (reads.count(running.tile) + writes.count(running.tile) + writes.count(running.a.tile) +
                    writes.count(running.b.tile) >
                0)
                return n;
        }
        return 0;
    }

    void retire(size_t count) {
        if (count == 0) return;
        Op wait(Kind::wait_matrices);
        wait.count = static_cast<int>(in_flight_.size() - count);
        std::vector<Op> releases;
        for (size_t n = 0; n < count; n++) {
            wait.retired.push_back(in_flight_[n].contraction);
            releases.insert(releases.end(), in_flight_[n].releases.begin(), in_flight_[n].releases.end());
        }
        in_flight_.erase(in_flight_.begin(), in_flight_.begin() + static_cast<ptrdiff_t>(count));
        out_.push_back(wait);
        out_.insert(out_.end(), releases.begin(), releases.end());
    }
};

}  // namespace

void insert_matrix_waits(Program &program) { program.consumer = Waiter(program).rewrite(program.consumer); }

}  // namespace halation::tile
