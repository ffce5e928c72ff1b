#include "generators/algorithm/formats/fp8.h"

#include <gtest/gtest.h>

#include <cmath>

#include "halation/halation.h"
#include "tests/reference/numbers.h"

namespace halation::algorithm {
namespace {

struct Format {
    const char *name;
    int32_t type;
    int fraction_bits, bias, nan_mask, nan_code;
};

class Fp8 : public testing::TestWithParam<Format> {
protected:
    static double value_of(int code) {
        const auto byte = static_cast<uint8_t>(code);
        return reference::load(&byte, GetParam().type);
    }

    Halide::Buffer<uint8_t> encode(std::vector<float> values) const {
        const Halide::Buffer<float> input(values.data(), static_cast<int>(values.size()));
        Func encoded;
        encoded(d) = format.encode([&](const Expr &channel) { return input(channel); }, d);
        return encoded.realize({input.width()});
    }

    Fp8Kind kind{GetParam().fraction_bits, GetParam().bias,
                 static_cast<float>(reference::largest_finite(GetParam().type)), GetParam().nan_mask,
                 GetParam().nan_code};
    CacheFormat format = fp8_format(kind, false);
};

TEST_P(Fp8, DecodesEachFiniteByteExactlyAndTheOthersAsNan) {
    const Row each_byte = [](const Expr &index) { return Halide::cast<uint8_t>(index); };
    for (const Widening &how : std::vector<Widening>{{Halide::Float(32)},
                                                     {Halide::Float(16)},
                                                     {Halide::BFloat(16)},
                                                     {Halide::Float(32), true},
                                                     {Halide::BFloat(16), true}}) {
        Func decoded;
        decoded(d) = f32(format.decode(each_byte, d, how)) * (how.may_fall_short ? format.shortfall : 1.F);
        const Halide::Buffer<float> values = decoded.vectorize(d, 8).realize({256});
        for (int code = 0; code < 256; code++) {
            const bool right =
                std::isfinite(value_of(code)) ? values(code) == value_of(code) : std::isnan(values(code));
            ASSERT_TRUE(right) << "byte " << code << " as " << how.to << " is " << values(code);
        }
    }
}

TEST_P(Fp8, EncodesEveryCodeEveryTieAndTheirNeighbours) {
    std::vector<float> values{1e-40F, 1e30F, INFINITY};
    for (int code = 0; code < 128 && std::isfinite(value_of(code)); code++) {
        const double next =
            code < 127 && std::isfinite(value_of(code + 1)) ? value_of(code + 1) : 2 * value_of(code);
        for (const double place : {value_of(code), (value_of(code) + next) / 2}) {
            const auto value = static_cast<float>(place);
            values.insert(values.end(), {std::nextafter(value, 0.F), value, std::nextafter(value, INFINITY)});
        }
    }
    for (const float value : std::vector<float>(values)) values.push_back(-value);

    const Halide::Buffer<uint8_t> codes = encode(values);
    for (int n = 0; n < codes.width(); n++) {
        uint8_t expected = 0;
        reference::store(&expected, GetParam().type, values[n]);
        ASSERT_EQ(codes(n), expected) << "of " << values[n];
    }
}

TEST_P(Fp8, EncodesNanAsNan) {
    const Halide::Buffer<uint8_t> codes = encode({NAN, -NAN});
    EXPECT_TRUE(std::isnan(value_of(codes(0))));
    EXPECT_TRUE(std::isnan(value_of(codes(1))));
}

INSTANTIATE_TEST_SUITE_P(Formats, Fp8,
                         testing::Values(Format{"e4m3fn", HALATION_F8_E4M3FN, 3, 7, 0x7f, 0x7f},
                                         Format{"e4m3fnuz", HALATION_F8_E4M3FNUZ, 3, 8, 0xff, 0x80},
                                         Format{"e5m2", HALATION_F8_E5M2, 2, 15, 0x7c, 0x7c}),
                         [](const auto &each) { return each.param.name; });

}  // namespace
}  // namespace halation::algorithm
