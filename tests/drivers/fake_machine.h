// The state behind the stand-ins for libcuda and libamdhip64: a machine with two cards that run nothing.
#pragma once
#include <deque>
#include <functional>
#include <string>
#include <vector>

namespace halation::tests {

struct FakeStream {
    int device;
    bool capturing = false;
};

struct FakeModule {
    int device;
    const void *image;
};

struct FakeFunction {
    const FakeModule *module;
    std::string name;
    int shared_bytes_allowed = 48 << 10, carve_out = -1;  // CUDA's attributes
};

struct FakeLaunch {
    const FakeFunction *function;
    unsigned ctas, threads, shared_bytes;
    const void *stream, *parameter;
    bool overlaps;
};

struct FakeMachine {
    static constexpr int kDevices = 2, kProcessors = 120, kSharedBytes = 160 << 10, kL2Bytes = 4 << 20;
    static constexpr int kOccupancy = 2;
    static constexpr size_t kMemoryBytes = size_t{1} << 30;

    std::string architecture;        // "90" for compute capability 9.0, or HIP's gcnArchName
    std::string first_architecture;  // if not empty, that of card 0
    int driver_version = 99000;      // CUDA's
    int contexts_made = 0;
    // The top is the current device. HIP has only the top; CUDA's stack of contexts may be empty.
    std::vector<int> current;
    int device_changes = 0;
    // While a capture is under way, a thread that is not relaxed may not load, allocate or wait.
    bool capture_under_way = false;
    int capture_mode = 0;

    const std::string &architecture_of(int device) const {
        return device == 0 && !first_architecture.empty() ? first_architecture : architecture;
    }

    std::deque<FakeModule> modules;
    std::deque<FakeFunction> functions;
    std::vector<FakeLaunch> launches;
    std::function<void(const FakeLaunch &)> on_launch;  // while the parameter is still alive
    std::vector<uint64_t> encoded;                      // the arguments of the last tensor map, in order
};

__attribute__((visibility("default"))) FakeMachine &fake_machine();

}  // namespace halation::tests
