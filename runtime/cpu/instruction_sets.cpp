#include "runtime/cpu/instruction_sets.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/error.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace halation::internal {
namespace {

constexpr std::array<const char *, 5> kX86Targets{"amx", "avx512_bf16", "avx512", "avx2", "x86_64"};
constexpr std::array<const char *, 2> kArmTargets{"neon_bf16", "neon"};

bool has_bits(uint64_t word, std::initializer_list<int> bits) {
    return std::all_of(bits.begin(), bits.end(), [&](int bit) { return (word >> bit & 1) != 0; });
}

#if defined(__x86_64__)

struct Leaf {
    uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

// All zeros if the processor has no such leaf.
Leaf read_leaf(uint32_t number, uint32_t part = 0) {
    Leaf leaf;
    __get_cpuid_count(number, part, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

X86Features read_features() {
    const Leaf seventh = read_leaf(7);
    X86Features features{read_leaf(1).ecx, seventh.ebx, seventh.ecx, seventh.edx,
                         seventh.eax >= 1 ? read_leaf(7, 1).eax : 0};
    if (has_bits(features.leaf1_ecx, {27})) {  // OSXSAVE
        uint32_t low = 0, high = 0;
        __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        features.xcr0 = uint64_t{high} << 32 | low;
    }
    return features;
}

#endif

}  // namespace

// Each level asks for all that LLVM may use when it compiles for that level.
std::vector<std::string> x86_targets(const X86Features &f) {
    // FMA, MOVBE, POPCNT, AVX and F16C; BMI1, AVX2 and BMI2; the 256-bit registers.
    const bool avx2 = has_bits(f.leaf1_ecx, {12, 22, 23, 28, 29}) && has_bits(f.leaf7_ebx, {3, 5, 8}) &&
                      has_bits(f.xcr0, {1, 2});
    // F, DQ, CD, BW and VL; the mask and 512-bit registers.
    const bool avx512 = avx2 && has_bits(f.leaf7_ebx, {16, 17, 28, 30, 31}) && has_bits(f.xcr0, {5, 6, 7});
    // IFMA; VBMI, VBMI2, GFNI, VNNI, BITALG and VPOPCNTDQ; BF16.
    const bool bf16 = avx512 && has_bits(f.leaf7_ebx, {21}) && has_bits(f.leaf7_ecx, {1, 6, 8, 11, 12, 14}) &&
                      has_bits(f.leaf7_1_eax, {5});
    // AMX-BF16, AVX512-FP16 and AMX-TILE; the tile registers.
    const bool amx = bf16 && has_bits(f.leaf7_edx, {22, 23, 24}) && has_bits(f.xcr0, {17, 18});
    return {kX86Targets.end() - 1 - int{avx2} - int{avx512} - int{bf16} - int{amx}, kX86Targets.end()};
}

std::vector<std::string> arm_targets(uint64_t hwcap2) {
    return {kArmTargets.end() - 1 - int{has_bits(hwcap2, {14})}, kArmTargets.end()};  // HWCAP2_BF16
}

std::vector<std::string> capped_targets(const std::vector<std::string> &targets, const std::string &cap) {
    const std::vector<std::string> family =
        targets.back() == kX86Targets.back()
            ? std::vector<std::string>(kX86Targets.begin(), kX86Targets.end())
            : std::vector<std::string>(kArmTargets.begin(), kArmTargets.end());
    const auto found = std::find(family.begin(), family.end(), cap);
    if (found == family.end()) {
        std::string names;
        for (const std::string &name : family) names += " " + name;
        fail(HALATION_INVALID_ARGUMENT, "HALATION_CPU_ISA is '", cap, "'; it may be one of:", names);
    }
    const ptrdiff_t kept = std::min(family.end() - found, targets.end() - targets.begin());
    return {targets.end() - kept, targets.end()};
}

#if defined(__x86_64__)

std::vector<std::string> supported_cpu_targets() { return x86_targets(read_features()); }

bool request_amx() {
    constexpr int kRequestPermission = 0x1023, kTileData = 18;  // ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA
    return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

std::string processor_name() {
    const std::array<Leaf, 3> leaves{read_leaf(0x80000002), read_leaf(0x80000003), read_leaf(0x80000004)};
    std::array<char, sizeof leaves + 1> letters{};
    std::memcpy(letters.data(), leaves.data(), sizeof leaves);
    std::string name = letters.data();
    name.erase(name.find_last_not_of(' ') + 1).erase(0, name.find_first_not_of(' '));
    return name.empty() ? "x86-64 processor" : name;
}

#elif defined(__aarch64__)

std::vector<std::string> supported_cpu_targets() { return arm_targets(getauxval(AT_HWCAP2)); }
bool request_amx() { return false; }
std::string processor_name() { return "AArch64 processor"; }

#else
#error "Halation's CPU kernels are for x86-64 and AArch64"
#endif

}  // namespace halation::internal
