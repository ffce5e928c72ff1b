// The reference judges everything else, so its formats and its judgement are held to known values.
#include "tests/reference/numbers.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/reference/accuracy.h"

namespace halation::reference {
namespace {

uint16_t code_of(int32_t type, double value) {
    uint16_t code = 0;
    store(&code, type, value);
    return code;
}

double rounded(int32_t type, double value) {
    const uint16_t code = code_of(type, value);
    return load(&code, type);
}

TEST(Numbers, HaveTheirFormatsKnownCodes) {
    EXPECT_EQ(code_of(HALATION_BF16, -1), 0xbf80);
    EXPECT_EQ(code_of(HALATION_F16, 1), 0x3c00);
    EXPECT_EQ(code_of(HALATION_F16, 0x1p-24), 1);
    EXPECT_EQ(code_of(HALATION_F8_E4M3FN, 1), 0x38);
    EXPECT_EQ(code_of(HALATION_F8_E4M3FN, 0x1p-9), 1);
    EXPECT_EQ(code_of(HALATION_F8_E4M3FNUZ, 1), 0x40);
    EXPECT_EQ(code_of(HALATION_F8_E4M3FNUZ, -0.0), 0);
    EXPECT_EQ(code_of(HALATION_F8_E5M2, 1), 0x3c);
    for (const int32_t type :
         {HALATION_BF16, HALATION_F16, HALATION_F8_E4M3FN, HALATION_F8_E4M3FNUZ, HALATION_F8_E5M2})
        EXPECT_TRUE(std::isnan(rounded(type, NAN)));
}

TEST(Numbers, RoundToEvenAndSaturateOnlyInFp8) {
    EXPECT_EQ(rounded(HALATION_BF16, 257), 256);
    EXPECT_EQ(rounded(HALATION_BF16, 259), 260);
    EXPECT_EQ(rounded(HALATION_F16, 65519), 65504);
    EXPECT_EQ(rounded(HALATION_F16, 65520), INFINITY);
    EXPECT_EQ(rounded(HALATION_F8_E4M3FN, INFINITY), 448);
    EXPECT_EQ(rounded(HALATION_F8_E4M3FNUZ, -1000), -240);
    EXPECT_EQ(rounded(HALATION_F8_E5M2, 1e6), 57344);
}

std::string fault_of(double out, double lse, const Row &expected) {
    Accuracy accuracy(HALATION_BF16);
    const uint16_t code = code_of(HALATION_BF16, out);
    const auto single = static_cast<float>(lse);
    accuracy.add({}, expected, &code, &single);
    return accuracy.fault();
}

TEST(Accuracy, CatchesEachKindOfError) {
    const Row one{{1}, {1}, 2}, nothing{{0}, {0}, -INFINITY};
    EXPECT_EQ(fault_of(1, 2, one), "");
    EXPECT_EQ(fault_of(0, -INFINITY, nothing), "");
    EXPECT_NE(fault_of(1.0078125, 2, one), "");
    EXPECT_NE(fault_of(NAN, 2, one), "");
    EXPECT_NE(fault_of(1, 2.002, one), "");
    EXPECT_NE(fault_of(1, NAN, one), "");
    EXPECT_NE(fault_of(1e-35, -INFINITY, nothing), "");
    EXPECT_NE(fault_of(0, -3e38, nothing), "");
}

}  // namespace
}  // namespace halation::reference
