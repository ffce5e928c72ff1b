#include "tests/simulator/half.h"

#include <gtest/gtest.h>

namespace halation::simulator {
namespace {

TEST(SimulatedHalves, KnownValues) {
    EXPECT_EQ(half_to_float(Element::f16, 0x7BFF), 65504.F);
    EXPECT_EQ(half_to_float(Element::f16, 0x8001), -0x1p-24F);
    EXPECT_EQ(half_to_float(Element::f16, 0xFC00), -INFINITY);
    EXPECT_EQ(half_to_float(Element::bf16, 0x3FC0), 1.5F);
    EXPECT_EQ(float_to_half(Element::f16, 65520.F), 0x7C00);
    EXPECT_TRUE(std::isnan(half_to_float(Element::f16, float_to_half(Element::f16, NAN))));
}

TEST(SimulatedHalves, EveryValueReturnsAndTiesGoToEven) {
    for (const Element element : {Element::bf16, Element::f16}) {
        for (uint16_t half = 0; std::isfinite(half_to_float(element, half + 1)); half++) {
            const float low = half_to_float(element, half);
            const float middle = low + (half_to_float(element, half + 1) - low) / 2;
            ASSERT_EQ(float_to_half(element, -low), half | 0x8000);
            ASSERT_EQ(float_to_half(element, middle), half + half % 2);
            ASSERT_EQ(float_to_half(element, std::nextafter(middle, INFINITY)), half + 1);
        }
    }
}

}  // namespace
}  // namespace halation::simulator
