// A GPU fault or a kernel that never ends spoils the whole process. The rows that remain then run in
// a fresh one, which replaces it.
#pragma once
#include <string>
#include <vector>

namespace halation::benchmarks {

// Sets the command line of the fresh process.
void prepare_restart(const std::vector<std::string> &command);
[[noreturn]] void restart();

// Prints `message` and restarts, unless it is destroyed in time. 0 seconds is no limit.
class Watchdog {
public:
    Watchdog(unsigned seconds, const std::string &message);
    ~Watchdog();
    Watchdog(const Watchdog &) = delete;
    Watchdog &operator=(const Watchdog &) = delete;
};

}  // namespace halation::benchmarks
