// The operations of the tile IR. Each kind has a type of its own, and an Op holds any one of them.
#pragma once
#include <variant>

#include "generators/backend/ir/copy_plan.h"
#include "generators/backend/ir/expressions.h"

namespace halation::tile {

struct Op;
using Ops = std::vector<Op>;

// ---- What several kinds have. Op::as finds these too. ----

struct OverAxes {
    Axes axes{};
};

// Its axes are the tile's dimensions, and then any that it reduces.
struct OnTile : OverAxes {
    std::string tile{};
};

enum class Combiner { sum, maximum, minimum };
Expr combined(Combiner combiner, const Expr &a, const Expr &b);
// What leaves a reduction unchanged.
Expr identity_of(Combiner combiner, Type type);

struct Reduction : OnTile {
    Combiner combiner = Combiner::sum;
};

// One phase of a copy from an input to a shared tile.
struct Transfer : OnTile {
    CopyPlan plan{};
};

// Between the producer and the computing warps.
struct Handover {
    std::string tile{};
};

struct Nest {
    Ops body{}, otherwise{};
};

struct Conditional : OverAxes, Nest {
    Expr condition{};  // it holds if it does so over all the axes, in the whole warp
};

// ---- What a pipeline says ----

// tile = value
struct Map : OnTile {
    static constexpr const char *kName = "map";
    Expr value{};
};

// buffer(at) = value, where `where`
struct Store : OverAxes {
    static constexpr const char *kName = "store";
    std::string func{};
    Halide::Parameter buffer{};
    std::vector<Expr> at{};
    Expr value{}, where{};
};

// Combines the terms along the last axis into the tile. Each thread does its own part.
struct Reduce : Reduction {
    static constexpr const char *kName = "reduce";
    Expr term{};
    bool overwrite = false;  // ignore what the tile holds
    bool sampled = false;    // only each thread's first and last terms
    // If not empty, the terms go in `chains` separate sums, and this tile takes the largest.
    std::string largest_chain{};
    int chains = 0;
};

// One side of a contraction.
struct Operand {
    Expr value{};
    // From stage_operands on, the value reads one element of this tile, and may convert it. See
    // ir/conversion.h.
    std::string tile{};
    int k_dimension = 0;  // of the tile
    AxisLayout outer{}, k{};
    bool k_in_halves = false;  // see Matmul
    bool is_b = false;
};

// tile += a * b, along the last axis
struct Contract : OnTile {
    static constexpr const char *kName = "contract";
    std::string func{};
    Matmul how{};
    const Instruction *instruction = nullptr;
    Operand a{}, b{};
    bool overwrite = false;
};

// ---- Reductions across threads. The last axis says who holds the parts. ----

struct CombineLanes : Reduction {
    static constexpr const char *kName = "combine_lanes";
};

// Each warp writes its part of `source` to the tile, which is shared.
struct Publish : Reduction {
    static constexpr const char *kName = "publish";
    std::string source{};
};

// tile = the parts that were published in `source`, combined
struct CombineWarps : Reduction {
    static constexpr const char *kName = "combine_warps";
    std::string source{};
};

// ---- Copies ----

struct Copy : Transfer {
    static constexpr const char *kName = "copy";
};

// Loads the indices that a copy will need.
struct LookUp : Transfer {
    static constexpr const char *kName = "look_up";
    enum class Indices { all, early, later };  // see IndexLoad::is_early
    Indices indices = Indices::all;
    bool is_repeated = false;  // the look-ups just before it have loaded them

    bool takes(const IndexLoad &index) const {
        return indices == Indices::all || index.is_early == (indices == Indices::early);
    }
};

// The two halves of a copy through registers.
struct LoadAhead : Transfer {
    static constexpr const char *kName = "load_ahead";
};
struct StoreLoaded : Transfer {
    static constexpr const char *kName = "store_loaded";
};

// Ends a copy that has a conversion.
struct Convert : Transfer {
    static constexpr const char *kName = "convert";
    int later_copies = 0;  // with a conversion, which have started since and need not have ended
};

// ---- Synchronization ----

struct CommitCopies {
    static constexpr const char *kName = "commit_copies";
};

struct WaitCopies {
    static constexpr const char *kName = "wait_copies";
    int pending = 0;  // groups that may stay unfinished
};

struct WaitMatrices {
    static constexpr const char *kName = "wait_matrices";
    int pending = 0;  // contractions that may stay unfinished
    std::vector<Contract> finished{};
};

// Of the computing warps.
struct Barrier {
    static constexpr const char *kName = "barrier";
    bool publishes = true;  // some warp may have written to shared memory since the last one
};

// Until the producer has filled the tile.
struct Await : Handover {
    static constexpr const char *kName = "await";
};

// The producer may refill it.
struct Release : Handover {
    static constexpr const char *kName = "release";
    bool in_last_step = false;  // and in no other
};

// Tells the producer's caller how many steps are left.
struct ReportProgress {
    static constexpr const char *kName = "report_progress";
};

// See Directives::take_turns.
struct BeginTurn {
    static constexpr const char *kName = "begin_turn";
};
struct EndTurn {
    static constexpr const char *kName = "end_turn";
};

// ---- Control ----

// `body` if the condition holds, and else `otherwise`.
struct Branch : Conditional {
    static constexpr const char *kName = "branch";
};

// `body`; then, unless the condition holds, `otherwise`. After that, later steps go straight to `otherwise`,
// until one ends with `calm` true over all the axes. The scalar `starts_calm` says that for the first step.
struct Attempt : Conditional {
    static constexpr const char *kName = "attempt";
    Expr calm{}, starts_calm{};
};

// `body`, for each step from `first` to before `end`.
struct Loop : Nest {
    static constexpr const char *kName = "loop";
    int first = 0;
    Expr end{};
};

// The maps of `body`, kSlice registers of each row at a time. Each slice seems to need an earlier one,
// because the tile `anchor` seems to depend on what the last map wrote.
constexpr int kSlice = 8;
struct Slices : Nest {
    static constexpr const char *kName = "slices";
    std::string anchor{};
};

// Which of the computing warps run an operation. See Directives::only_on_warps.
enum class Role { all, first, others };

struct Op {
    std::variant<Map, Store, Reduce, Contract, CombineLanes, Publish, CombineWarps, Copy, LookUp, LoadAhead,
                 StoreLoaded, Convert, CommitCopies, WaitCopies, WaitMatrices, Barrier, Await, Release,
                 ReportProgress, BeginTurn, EndTurn, Branch, Attempt, Loop, Slices>
        what;
    Role role = Role::all;
    Expr step;          // the iteration that it works for
    bool late = false;  // that is the one before the loop's own

    template <class Kind, class = decltype(Kind::kName)>
    Op(Kind kind) : what(std::move(kind)) {}
    // In op.cpp, since a variant of so many kinds takes seconds to compile in each file that copies one.
    Op(const Op &other);
    Op(Op &&other) noexcept;
    Op &operator=(const Op &other);
    Op &operator=(Op &&other) noexcept;
    ~Op();

    // Null unless the operation is of that kind, or of one that derives from it.
    template <class Kind>
    const Kind *as() const {
        return held_as<Kind>(what);
    }
    template <class Kind>
    Kind *as() {
        return const_cast<Kind *>(std::as_const(*this).as<Kind>());
    }
    template <class Kind>
    bool is() const {
        return as<Kind>() != nullptr;
    }

    const char *name() const;
    std::string tile() const;  // empty unless it is an OnTile
    const Axes &axes() const;
    // Its own, and not those of the operations inside it.
    std::vector<Expr *> expressions();
    std::vector<Expr> expressions() const;
    // The tiles that it and the operations inside it touch.
    Names reads() const;
    Names writes() const;
    bool touches(const std::string &name) const { return reads().count(name) + writes().count(name) != 0; }

private:
    // std::visit would do, but compiles a function for every pair of kinds.
    template <class Kind, class... Held>
    static const Kind *held_as(const std::variant<Held...> &held) {
        const Kind *found = nullptr;
        const bool matches =
            ((std::is_base_of_v<Kind, Held> && (found = if_derived<Kind>(std::get_if<Held>(&held)))) || ...);
        return matches ? found : nullptr;
    }
    template <class Kind>
    static const Kind *if_derived(const Kind *held) {
        return held;
    }
    template <class Kind>
    static const Kind *if_derived(const void * /*held*/) {
        return nullptr;
    }
};

Branch branch_on(const Expr &condition, Ops body, Ops otherwise = {}, Axes axes = {});

// True of a contraction that runs on behind the warps that started it.
bool is_asynchronous(const Op &op);

void append(Ops &to, const Ops &more);

// These visit the operations inside others too.
bool any_op(const Ops &ops, const std::function<bool(const Op &)> &wanted);
void for_each_op(const Ops &ops, const std::function<void(const Op &)> &visit);
void change_each_op(Ops &ops, const std::function<void(Op &)> &change);

// True if a name is in both.
bool meets(const Names &a, const Names &b);
// True if the two cannot change places.
bool must_follow(const Op &later, const Op &earlier);

}  // namespace halation::tile
