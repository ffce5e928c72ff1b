// What a GPU schedule says beyond Halide's own directives.
#pragma once

namespace halation::tile {

class Directives {};

}  // namespace halation::tile
