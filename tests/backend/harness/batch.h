// Compares the tile back end with stock Halide. The printed kernels are compiled for the simulator while the
// test runs, many at a time, since starting a compiler takes longer than any one of them.
#pragma once
#include <deque>

#include "tests/backend/harness/sketch.h"

namespace halation::tile::tests {

class Batch {
public:
    explicit Batch(std::string architecture) : architecture_(std::move(architecture)) {}

    // Compiles it, and so throws what the back end throws.
    void add(const std::string &name, const Sketch &sketch);
    size_t size() const { return kernels_.size(); }

    // A line for each sketch that faults in the simulator, or differs from stock Halide there.
    std::string differences() const;
    // Empty if the command, given the source's path, succeeds. Else its output.
    std::string failure_of(const std::string &command) const;

private:
    struct Entry {
        std::string name;
        Sketch sketch;
        Program program;
        int threads;
    };
    std::string architecture_, source_;
    std::deque<Entry> kernels_;

    std::string difference(const Entry &entry, void *simulated) const;
};

}  // namespace halation::tile::tests
