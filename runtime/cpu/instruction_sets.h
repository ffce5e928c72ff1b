// Which of the CPU targets this machine can run.
#pragma once
#include <cstdint>
#include <string>
#include <vector>

namespace halation::internal {

// What an x86 processor reports, and which of its registers the operating system saves.
struct X86Features {
    uint32_t leaf1_ecx = 0, leaf7_ebx = 0, leaf7_ecx = 0, leaf7_edx = 0, leaf7_1_eax = 0;
    uint64_t xcr0 = 0;
};

// These list targets best first.
std::vector<std::string> x86_targets(const X86Features &features);
std::vector<std::string> arm_targets(uint64_t hwcap2);  // by what Linux reports
// Those that are no better than `cap`. Throws HALATION_INVALID_ARGUMENT if it is no target of their family.
std::vector<std::string> capped_targets(const std::vector<std::string> &targets, const std::string &cap);
// What this processor and its operating system support.
std::vector<std::string> supported_cpu_targets();

// Linux lets a process use AMX only once it has asked. False if it refuses.
bool request_amx();

std::string processor_name();

}  // namespace halation::internal
