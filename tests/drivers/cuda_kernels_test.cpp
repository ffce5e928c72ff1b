// Reads the real machine code of the CUDA kernels.
#include <iostream>

#include "runtime/gpu/targets.h"
#include "tests/drivers/built_kernel.h"
#include "tests/drivers/fat_binary.h"

namespace halation::tests {
namespace {

using namespace internal;

// By the names that nvdisasm gives them.
constexpr uint32_t kHmma = 0x03C, kHgmma = 0x1F0, kQgmma = 0x1F3, kUtmaldg = 0x1B4, kAcqbulk = 0x02E;

class CudaCode : public BuiltKernel {
protected:
    const std::string target = kernel.target;
    const CudaKernel compiled{code.image, kernel.name};
};

TEST_P(CudaCode, HasItsChipsInstructions) {
    EXPECT_EQ(compiled.architecture, std::stoi(target.substr(3)));
    EXPECT_EQ(compiled.has_ptx, target == "sm_80");
    const int64_t on_warpgroups = compiled.count_of(kHgmma) + compiled.count_of(kQgmma);
    EXPECT_EQ(compiled.count_of(kHmma) + on_warpgroups > 0, multiplies());
    if (target != "sm_90a") {
        EXPECT_EQ(on_warpgroups, 0);
    }
    EXPECT_EQ(compiled.count_of(kUtmaldg) > 0, code.box_rows > 0 || code.maps_queries);
    EXPECT_EQ(compiled.count_of(kAcqbulk) > 0, can_start_early(target));
}

TEST_P(CudaCode, FitsItsChipWithoutSpilling) {
    EXPECT_LE(code.shared_bytes, chip.shared_bytes_per_cta);
    EXPECT_GE(resident_ctas(compiled.registers), code.resident_ctas);
    // In a general kernel, the bound only catches a whole accumulator that has left its registers.
    const bool is_general = (kernel.abilities & kUnaligned) != 0;
    EXPECT_LT(compiled.stack_bytes, is_general ? 512 : 1);
    std::cout << kernel.name << ": " << code.threads << " threads, " << compiled.registers << " registers, "
              << compiled.stack_bytes << " bytes of stack, " << code.shared_bytes
              << " bytes of shared memory, " << resident_ctas(compiled.registers) << " resident CTAs\n";
}

INSTANTIATE_TEST_SUITE_P(Built, CudaCode, testing::ValuesIn(kernel_names_from("sm_")),
                         [](const auto &info) { return info.param; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(CudaCode);

}  // namespace
}  // namespace halation::tests
