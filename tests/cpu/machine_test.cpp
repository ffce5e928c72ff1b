#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "runtime/cpu/cpu_device.h"
#include "runtime/cpu/instruction_sets.h"
#include "runtime/cpu/processors.h"
#include "runtime/error.h"

namespace halation::internal {
namespace {

using Names = std::vector<std::string>;

constexpr X86Features kEverything{~0U, ~0U, ~0U, ~0U, ~0U, ~uint64_t{0}};

std::string best_without(uint32_t X86Features::*word, int bit) {
    X86Features features = kEverything;
    features.*word &= ~(1U << bit);
    return x86_targets(features).front();
}

TEST(InstructionSets, EachLevelNeedsThoseBelowIt) {
    EXPECT_EQ(x86_targets(kEverything), (Names{"amx", "avx512_bf16", "avx512", "avx2", "x86_64"}));
    EXPECT_EQ(x86_targets({}), Names{"x86_64"});
    EXPECT_EQ(best_without(&X86Features::leaf7_edx, 22), "avx512_bf16");  // AMX-BF16
    EXPECT_EQ(best_without(&X86Features::leaf7_1_eax, 5), "avx512");      // AVX512-BF16
    EXPECT_EQ(best_without(&X86Features::leaf7_ecx, 1), "avx512");        // VBMI, which Cooper Lake lacks
    EXPECT_EQ(best_without(&X86Features::leaf7_ebx, 30), "avx2");         // AVX512-BW
    EXPECT_EQ(best_without(&X86Features::leaf1_ecx, 12), "x86_64");       // FMA
}

TEST(InstructionSets, RegistersThatTheSystemDoesNotSaveAreNotUsed) {
    X86Features features = kEverything;
    for (const auto &[saved, best] :
         {std::pair(0xe7, "avx512_bf16"), std::pair(0x7, "avx2"), std::pair(0x3, "x86_64")}) {
        features.xcr0 = saved;
        EXPECT_EQ(x86_targets(features).front(), best);
    }
}

TEST(InstructionSets, ArmTakesBf16WhereLinuxReportsIt) {
    constexpr uint64_t kBf16 = 1 << 14;
    EXPECT_EQ(arm_targets(kBf16), (Names{"neon_bf16", "neon"}));
    EXPECT_EQ(arm_targets(~kBf16), Names{"neon"});
}

TEST(InstructionSets, ACapLowersTheChoiceAndNeverRaisesIt) {
    const Names supported{"avx512", "avx2", "x86_64"};
    EXPECT_EQ(capped_targets(supported, "avx2"), (Names{"avx2", "x86_64"}));
    EXPECT_EQ(capped_targets(supported, "amx"), supported);
    EXPECT_EQ(capped_targets({"neon_bf16", "neon"}, "neon"), Names{"neon"});
    EXPECT_EQ(capped_targets({"neon"}, "neon_bf16"), Names{"neon"});
    EXPECT_THROW(capped_targets(supported, "neon"), Failure);
    EXPECT_THROW(capped_targets({"neon"}, "avx2"), Failure);
}

// NOLINTBEGIN(concurrency-mt-unsafe)
TEST(InstructionSets, TheEnvironmentCapsTheDevice) {
    for (const std::string &target : runnable_cpu_targets()) {
        setenv("HALATION_CPU_ISA", target.c_str(), 1);
        EXPECT_EQ(open_cpu_device()->architecture(), target);
    }
    setenv("HALATION_CPU_ISA", "avx3", 1);
    try {
        open_cpu_device();
        ADD_FAILURE() << "avx3 was accepted";
    } catch (const Failure &failure) {
        EXPECT_EQ(failure.status(), HALATION_INVALID_ARGUMENT);
        EXPECT_EQ(std::string(failure.what()).rfind("HALATION_CPU_ISA is 'avx3'; it may be", 0), 0U);
    }
    unsetenv("HALATION_CPU_ISA");
}
// NOLINTEND(concurrency-mt-unsafe)

#if defined(__x86_64__)
TEST(InstructionSets, ACallLeavesTheCallersTileConfiguration) {
    const Names targets = runnable_cpu_targets();
    if (targets.empty() || targets.front() != "amx") GTEST_SKIP() << "this CPU or this build has no AMX";
    const std::array<int64_t, 4> shape{1, 1, 32, 64};
    std::vector<uint16_t> ones(size_t{32} * 64, 0x3f80), out(ones.size());
    halation_attention_args args;
    halation_attention_args_init(&args);
    args.q = args.k = args.v = halation_contiguous(ones.data(), HALATION_BF16, 4, shape.data());
    args.out = halation_contiguous(out.data(), HALATION_BF16, 4, shape.data());
    halation_context context;
    halation_context_init(&context);
    context.threads = 1;

    std::array<unsigned char, 64> mine{1}, after{};
    mine[16] = 8;  // tile 0 has 3 rows of 8 bytes
    mine[48] = 3;
    __asm__ volatile("ldtilecfg %0" : : "m"(mine));
    ASSERT_EQ(halation_flash_attention(&args, &context), HALATION_OK);
    __asm__ volatile("sttilecfg %0\ntilerelease" : "=m"(after));
    EXPECT_EQ(after, mine);
    EXPECT_EQ(out.front(), ones.front());
}
#endif

class Cgroups : public testing::Test {
protected:
    ~Cgroups() override { std::filesystem::remove_all(root); }

    void write(const std::string &path, const std::string &text) const {
        std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
        std::ofstream(root + path) << text << '\n';
    }

    const std::string root = testing::TempDir() + "halation_cgroups_" + std::to_string(getpid());
};

TEST_F(Cgroups, TheTightestAncestorWinsRoundedUp) {
    write("/proc/self/cgroup", "0::/pods/one/task");
    write("/sys/fs/cgroup/pods/one/task/cpu.max", "max 100000");
    write("/sys/fs/cgroup/pods/one/cpu.max", "250000 100000");
    write("/sys/fs/cgroup/pods/cpu.max", "800000 100000");
    EXPECT_EQ(cgroup_quota(root), 3);
}

TEST_F(Cgroups, VersionOneMayBeMountedFromTheContainersOwnGroup) {
    write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/");
    write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000");
    write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
    write("/sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000");
    write("/sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000");
    EXPECT_EQ(cgroup_quota(root), 4);
}

TEST_F(Cgroups, MissingOrSenselessFilesSetNoLimit) {
    EXPECT_EQ(cgroup_quota(root), std::nullopt);
    write("/proc/self/cgroup", "0::/\nnonsense");
    for (const char *text : {"", "max 100000", "-1 100000", "100000 0", "100000"}) {
        write("/sys/fs/cgroup/cpu.max", text);
        EXPECT_EQ(cgroup_quota(root), std::nullopt) << text;
    }
}

}  // namespace
}  // namespace halation::internal
