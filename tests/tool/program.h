// Runs the programs that lie beside this one, as a user would.
#pragma once
#include <sys/wait.h>

#include <cstdio>
#include <filesystem>
#include <string>

namespace halation::tests {

struct Ending {
    int status;
    std::string output;  // stdout and stderr

    bool says(const std::string &word) const { return output.find(word) != std::string::npos; }
};

inline Ending run_program(const std::string &name, const std::string &arguments) {
    const std::filesystem::path program =
        std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
    FILE *pipe =
        popen(("'" + program.string() + "' " + arguments + " 2>&1").c_str(), "r");  // NOLINT(cert-env33-c)
    if (pipe == nullptr) return {-1, "cannot start a shell"};
    std::string output;
    for (int c = std::fgetc(pipe); c != EOF; c = std::fgetc(pipe)) output += static_cast<char>(c);
    const int status = pclose(pipe);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
}

}  // namespace halation::tests
