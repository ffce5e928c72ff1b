// A pipeline that is not attention, with its schedule for one architecture and the data to run it on.
#pragma once
#include <random>

#include "generators/backend/compile.h"

namespace halation::tile::tests {

using Halide::Func;
using Halide::ImageParam;
using Halide::RDom;

// NOLINTNEXTLINE(cert-err58-cpp)
inline const Halide::Var x{"x"}, y{"y"}, k{"k"}, n{"n"};

inline Expr f32(const Expr &e) { return Halide::cast<float>(e); }
inline Expr bf16(const Expr &e) { return Halide::cast(Halide::BFloat(16), e); }

class Sketch {
public:
    explicit Sketch(const std::string &architecture, uint32_t seed = 1);

    const Architecture &architecture;
    Directives tiles;
    Halide::Param<int> steps{"steps"};  // for the serial loop's length; 3 unless it is set
    // A float may differ from stock Halide's by this much of its size, or of 1 if that is more.
    double tolerance = 0;
    std::vector<ImageParam> inputs;
    std::vector<Func> outputs;
    std::vector<Halide::Region> output_shapes;

    // A matrix of random whole numbers from `low` to `high`, times `unit`. Its rows are aligned to 16 bytes
    // if `columns` allows that.
    ImageParam input(Type type, int columns, int rows, int low = -8, int high = 8, double unit = 1);
    // An output that holds nothing yet, for updates to write parts of.
    Func output(Type type, int columns, int rows);
    // Writes f(x, y) to an output of its own, which it returns.
    Func store(const Func &f, int columns, int rows);

    // ---- Pieces of schedules ----

    static Func in_shared(Func f) { return f.compute_root().store_in(Halide::MemoryType::GPUShared); }
    // Deals its first dimension to the lanes of a warp, `vector` neighbours each.
    Func in_lanes(Func f, int vector);
    // The architecture's newest instruction, on a column of 4 warps.
    Func on_matrix_units(Func product);
    // A ring where the architecture has asynchronous copies, and else a copy through registers.
    void copy_ahead(Func copy);

    // The Func of that name that an output needs.
    Func func(const std::string &name) const;
    Program compiled() const { return compile(Halide::Pipeline(outputs), tiles, architecture.name); }

private:
    std::mt19937 random_;
};

}  // namespace halation::tile::tests
