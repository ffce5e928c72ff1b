// Pipelines that have nothing to do with attention, scheduled for the tile back end.
#pragma once
#include "generators/backend/compile.h"
#include "tests/backend/example_call.h"

namespace halation::tile::examples {

// A tile of c = a b, summed over blocks of k. Its constructor makes a schedule that works, which a test
// may then change.
struct Matmul {
    static constexpr int kBlock = 64;
    Halide::Var x{"x"}, y{"y"}, k{"k"}, block{"block"};
    Halide::Param<int> tile_x{"tile_x"}, first_y{"first_y"}, blocks{"blocks"};
    Halide::RDom rk{0, kBlock, "rk"}, rb{0, blocks, "rb"};
    Halide::Func left{"left"}, right{"right"}, product{"product"}, sum{"sum"}, c{"c"};
    Directives tiles;
    std::string architecture;

    explicit Matmul(const std::string &architecture);
    Program compiled() const { return compile(Halide::Pipeline(c), tiles, architecture); }
};

// A tile of c = round(a b) b on sm_90a. One group of warps computes the inner product for two.
struct Chain {
    Halide::Func c{"c"};
    Directives tiles;

    Chain();
    Program compiled() const { return compile(Halide::Pipeline(c), tiles, "sm_90a"); }
};

// The softmax of each of a few rows, whose columns are dealt to the lanes of two warps.
struct Softmax {
    Halide::Var x{"x"}, y{"y"};
    Halide::Param<int> first_y{"first_y"};
    Halide::Func logits{"logits"}, peak{"peak"}, weights{"weights"}, total{"total"}, c{"c"};
    Directives tiles;
    std::string architecture;

    explicit Softmax(const std::string &architecture);
    Program compiled() const { return compile(Halide::Pipeline(c), tiles, architecture); }
};

}  // namespace halation::tile::examples
