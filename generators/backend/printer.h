// What the parts of the source printer share. Emitted code has `lane`, `warp`, `shared` and `step` in
// scope. A register tile is an array named after it, with its dimensions in reverse.
#pragma once
#include "generators/backend/compile.h"

namespace halation::tile {

constexpr int kSlice = 8;

class Printer {
public:
    Printer(const Program &program, Binding binding) : program(program), binding(std::move(binding)) {}

    const Program &program;
    const Binding binding;
    std::map<std::string, size_t> look_ups;  // numbers the distinct ones
    std::string
        slice;  // if not empty, maps of whole tiles do only kSlice registers of each row, from this one
    bool peeks = false;  // its loads may come before the wait for earlier launches

    // ---- Text ----

    // Closes the braces that were opened since it was made.
    class Block {
    public:
        explicit Block(Printer &printer) : printer_(printer), depth_(printer.depth_) {}
        Block(const Block &) = delete;
        Block &operator=(const Block &) = delete;
        ~Block() {
            while (printer_.depth_ > depth_) printer_.close();
        }

    private:
        Printer &printer_;
        int depth_;
    };

    template <class... Parts>
    void line(const Parts &...parts) {
        source_ += std::string(static_cast<size_t>(depth_) * 2, ' ') + text(parts...) + "\n";
    }
    template <class... Parts>
    void open(const Parts &...parts) {
        line(parts..., sizeof...(parts) > 0 ? " {" : "{");
        depth_++;
    }
    void close(const char *after = "") {
        depth_--;
        line("}", after);
    }
    void unrolled(const std::string &variable, int count) {
        open("TILE_UNROLL for (int ", variable, " = 0; ", variable, " < ", count, "; ", variable, "++)");
    }
    const std::string &source() const { return source_; }

    // ---- Expressions ----

    void begin(const Op &op);
    // Says what an axis's variable stands for in the expressions that follow.
    void at_register(const Axis &axis, const std::string &reg);
    void at_coordinate(const Axis &axis, const std::string &coordinate);
    // Opens a loop over the thread's registers along each axis from `first` to before `end`.
    void each_register(const std::vector<Axis> &axes, size_t first, size_t end);

    // Opens a loop over every `step`-th register of the first axis, or of its slice.
    void along_row(const std::string &variable, const Axis &axis, int step);

    std::string print(const Expr &e);
    // Two 16-bit values of an expression in one word: those at two registers of `axis`.
    std::string print_pair(const Expr &e, const Axis &axis, const std::string &low, const std::string &high);
    // The same for an expression of one tile's elements, which `word` holds: as its two halves, or if
    // they are bytes, as its bytes `low` and `high`.
    std::string print_converted(const Expr &e, const std::string &word, const std::string &low,
                                const std::string &high);

    // The element of a tile at the current place along the given axes.
    std::string element(const std::string &tile, const std::vector<Axis> &axes);
    // In elements, over the dimensions whose index `wanted` accepts.
    std::string offset_in(const Halide::Parameter &buffer, const std::vector<Expr> &at,
                          const std::function<bool(const Expr &)> &wanted);
    std::string data_of(const Halide::Parameter &buffer, Type type, bool writable = false) const;
    std::string address_in(const Halide::Parameter &buffer, const std::vector<Expr> &at, Type type,
                           bool writable);

    // ---- Shared memory, for the current operation's step ----

    std::string stage_of(const Tile &tile) const;
    // `row` is ignored if the tile has one dimension. `column` counts elements along the inner one.
    std::string shared_address(const Tile &tile, const std::string &row, const std::string &column) const;
    std::string shared_element(const Tile &tile, const std::vector<std::string> &coordinates) const;
    // How many times the producer had filled the tile before this step.
    std::string fills(const Tile &tile) const;
    std::string ring_barrier(const Tile &tile, bool empty) const;

private:
    struct Place {
        std::string coordinate, reg;
    };
    std::string source_;
    int depth_ = 0;
    std::string func_;  // for messages
    std::string step_ = "step";
    std::map<std::string, Place> places_;
    std::string tile_value_;  // if not empty, what every read of a tile stands for

    std::string print_variable(const Halide::Internal::Variable *variable);
    std::string print_cast(Type to, const Expr &from);
    std::string print_arithmetic(Type type, const Expr &a, const std::string &symbol, const Expr &b);
    std::string print_call(const Call *call);
    std::string print_read(const Call *read);
    std::string print_divisor(const Expr &divisor);
};

std::string type_name(Type type);
std::string array_name(const std::string &tile);

// True if the buffer's elements at `at` lie in aligned runs of 16 bytes along the axis, and `where` is
// the same throughout each run.
bool moves_in_pieces(const Halide::Parameter &buffer, const std::vector<Expr> &at, const Expr &where,
                     const std::string &axis);

// An element of an input, or 0 where a condition fails.
struct GuardedLoad {
    const Call *load;
    Expr where;
};
std::optional<GuardedLoad> as_guarded_load(const Expr &e);

// print_elementwise.cpp
void print_map(Printer &out, const Op &op);
void print_store(Printer &out, const Op &op);
// print_choice.cpp: false if the map is not a choice by bounds on its first axis
bool print_bounded_choice(Printer &out, const Op &op);
// print_try.cpp: the body of an attempt, whose first operation sets the scan
void print_try(Printer &out, const std::vector<Op> &ops);
// print_reduction.cpp: Kind::reduce, combine_lanes, publish and combine_warps
void print_reduction(Printer &out, const Op &op);
// print_copy.cpp: Kind::copy, look_up, warm, load_ahead and store_loaded, and the variables that link them
void declare_copy_state(Printer &out, const Op &copy, std::set<std::string> &declared);
void print_copy(Printer &out, const Op &op);
// print_contraction.cpp
void print_contraction(Printer &out, const Op &op);
void print_matrix_wait(Printer &out, const Op &op);
// The wgmma specialization that a contraction needs, at namespace scope.
std::string wgmma_definition(const Program &program, const Op &op);

// A condition that picks one of the threads that hold the same elements.
std::string is_first_holder(const Printer &out, const std::vector<Axis> &axes);

}  // namespace halation::tile
