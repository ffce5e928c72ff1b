#include "bench/benchmark/restart.h"

#include <unistd.h>

#include <csignal>

namespace halation::benchmarks {
namespace {

// Made ahead of time, since a signal handler may not allocate.
std::vector<std::string> words;
std::vector<char *> arguments;
std::string last_words;

void on_alarm(int /*signal*/) {
    if (write(STDOUT_FILENO, last_words.data(), last_words.size()) < 0) _exit(1);
    restart();
}

}  // namespace

void prepare_restart(const std::vector<std::string> &command) {
    words = command;
    arguments.clear();
    for (std::string &word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
}

void restart() {
    // Closing the driver's files is what ends the kernels that still run.
    constexpr int kMostFiles = 1024;
    for (int file = STDERR_FILENO + 1; file < kMostFiles; file++) close(file);
    execv("/proc/self/exe", arguments.data());
    _exit(1);
}

Watchdog::Watchdog(unsigned seconds, const std::string &message) {
    last_words = message;
    struct sigaction action {};
    action.sa_handler = on_alarm;
    action.sa_flags = SA_NODEFER;  // the next process would inherit a blocked signal
    sigaction(SIGALRM, &action, nullptr);
    alarm(seconds);
}

Watchdog::~Watchdog() { alarm(0); }

}  // namespace halation::benchmarks
