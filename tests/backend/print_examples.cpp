// print_examples ARCHITECTURE FILE: writes the example kernels as source for the simulator.
#include <iostream>

#include "generators/command_line.h"
#include "tests/backend/examples.h"

namespace {
using namespace halation::tile;

// Returns the kernel's GpuKernelCode. A block computes the tile of its number.
std::string print_kernel(std::string &source, const Program &program, const std::string &name,
                         int tile_rows) {
    const int threads = (program.directives.warps + (program.has_producer() ? kProducerWarps : 0)) *
                        program.architecture->warp_size;
    source += print_source(program, name + "_program", [](const std::string &input) {
        return (input == "tile_x" || input == "first_y" ? "item." : "call.") + input;
    });
    source += text("TILE_KERNEL(", name, ", ExampleCall, ", threads, ", 1) {\n  using Program = ", name,
                   "_program;\n",
                   "  const ExampleItem item{block_index() % arguments.tiles_across, block_index() / "
                   "arguments.tiles_across * ",
                   tile_rows, "};\n",
                   R"(  Program::prepare(arguments);
  sync_block();
  Program::Rings rings{};
  if (warp_index() < Program::kWarps) {
    Program::begin_consumer();
    Program::run(arguments, item, rings);
  } else {
    Program::begin_producer();
    Program::produce(arguments, item, rings, [](int) {});
  }
}
)");
    return text("{nullptr, 0, ", name, "_simulated, ", threads, ", ", program.shared_bytes, ", 1, 0, {}}");
}

}  // namespace

int main(int argc, char **argv) try {
    if (argc != 3) throw std::invalid_argument("usage: print_examples ARCHITECTURE FILE");
    const std::string architecture = argv[1];
    std::string source =
        "#include \"generators/backend/device/primitives.h\"\n#include \"tests/backend/example_call.h\"\n"
        "using namespace halation::tile;\nusing namespace halation::tile::examples;\n";
    const std::string matmul = print_kernel(source, examples::Matmul(architecture).compiled(),
                                            "matmul_" + architecture, examples::kTile);
    const std::string softmax = print_kernel(source, examples::Softmax(architecture).compiled(),
                                             "softmax_" + architecture, examples::kSoftmaxRows);
    halation::write_if_changed(argv[2], text(source, "extern const ExampleKernels examples_", architecture,
                                             "{\"", architecture, "\", ", matmul, ", ", softmax, "};\n"));
    return 0;
} catch (const Halide::Error &error) {
    std::cerr << error.what() << '\n';
    return 1;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
