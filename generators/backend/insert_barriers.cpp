#include "generators/backend/passes.h"

namespace halation::tile {
namespace {

// The shared tiles that have been touched since the last barrier.
struct Touched {
    std::set<std::string> read, written;

    void merge(const Touched &other) {
        read.insert(other.read.begin(), other.read.end());
        written.insert(other.written.begin(), other.written.end());
    }
    bool operator==(const Touched &other) const { return read == other.read && written == other.written; }
};

// Only such a branch can hold a barrier.
bool is_taken_by_all(const Op &op) {
    return op.kind == Kind::branch && op.axes.empty() && is_scalar(op.where, {{"warp", 0, {}}});
}

class Inserter {
public:
    explicit Inserter(const Program &program) : program_(program) {}

    void rewrite(std::vector<Op> &ops, Touched &touched) const {
        for (size_t n = 0; n < ops.size(); n++) {
            if (ops[n].kind == Kind::loop) {
                rewrite_loop(ops[n], touched);
            } else if (is_taken_by_all(ops[n])) {
                Touched other = touched;
                rewrite(ops[n].body, touched);
                rewrite(ops[n].otherwise, other);
                touched.merge(other);
            } else if (ops[n].kind == Kind::barrier) {
                touched = {};
            } else if (const Touched own = touched_by(ops[n]); conflicts(touched, own)) {
                ops.insert(ops.begin() + static_cast<ptrdiff_t>(n), Op(Kind::barrier));
                touched = {};
            } else {
                touched.merge(own);
            }
        }
    }

private:
    const Program &program_;

    void rewrite_loop(Op &loop, Touched &touched) const {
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
        const auto unguarded = [&](const std::set<std::string> &names) {
            std::set<std::string> kept;
            for (const std::string &name : names)
                if (program_.tiles.at(name).shared && !program_.tiles.at(name).from_producer)
                    kept.insert(name);
            return kept;
        };
        const bool is_copy = op.kind == Kind::copy || op.kind == Kind::store_loaded;
        return {unguarded(op.reads()), is_copy ? std::set<std::string>{} : unguarded(op.writes())};
    }

    static bool conflicts(const Touched &earlier, const Touched &now) {
        return meets(now.read, earlier.written) || meets(now.written, earlier.read) ||
               meets(now.written, earlier.written);
    }
};

}  // namespace

void insert_barriers(Program &program) {
    Touched touched;
    Inserter(program).rewrite(program.consumer, touched);
    if (!(touched == Touched{})) program.consumer.emplace_back(Kind::barrier);
}

}  // namespace halation::tile
