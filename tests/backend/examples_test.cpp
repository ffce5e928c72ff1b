// Runs the matmul and the softmax, as the back end printed them, on every simulated architecture.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>

#include "tests/backend/example_call.h"
#include "tests/simulator/driver.h"

using halation::tile::examples::ExampleKernels;
extern const ExampleKernels examples_sm_80, examples_sm_90a, examples_gfx90a, examples_gfx942,
    examples_gfx950, examples_gfx1100;

namespace halation::tile::examples {
namespace {

class Examples : public testing::TestWithParam<const ExampleKernels *> {
protected:
    // The simulator's device memory is host memory.
    template <class T>
    T *allocate(int count) {
        return static_cast<T *>(driver_->allocate(count * sizeof(T)));
    }

    void launch(const internal::GpuKernelCode &code, int blocks, const ExampleCall &call) {
        internal::Kernel kernel{};
        kernel.name = "example";
        kernel.target = GetParam()->architecture;
        kernel.code = &code;
        driver_->launch(kernel, driver_->load(kernel), blocks, &call, sizeof call, nullptr, false);
    }

    // Small integers are exact in bf16, and so are their sums in f32.
    uint16_t *random_bf16(int count, std::vector<float> &values) {
        auto *memory = allocate<uint16_t>(count);
        for (int n = 0; n < count; n++) {
            values.push_back(static_cast<float>(std::uniform_int_distribution(-8, 8)(random_)));
            uint32_t bits = 0;
            std::memcpy(&bits, &values.back(), sizeof bits);
            memory[n] = static_cast<uint16_t>(bits >> 16);
        }
        return memory;
    }

    float random_logit() { return std::normal_distribution<float>(100, 3)(random_); }

private:
    std::unique_ptr<internal::GpuDriver> driver_ = simulator::make_driver(GetParam()->architecture, {});
    std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same numbers on every run
};

TEST_P(Examples, MatmulIsExact) {
    constexpr int kRows = 2 * kTile, kColumns = 3 * kTile;
    for (const int blocks : {0, 1, 5}) {
        const int depth = 64 * blocks;
        std::vector<float> a, b;
        auto *c = allocate<float>(kRows * kColumns);
        launch(GetParam()->matmul, 6,
               {{random_bf16(kRows * depth + 8, a), {1, depth}},
                {random_bf16(depth * kColumns + 8, b), {1, kColumns}},
                {c, {1, kColumns}},
                3,
                blocks});
        for (int n = 0; n < kRows * kColumns; n++) {
            float sum = 0;
            for (int k = 0; k < depth; k++)
                sum += a[n / kColumns * depth + k] * b[k * kColumns + n % kColumns];
            ASSERT_EQ(c[n], sum) << "element " << n << " with " << blocks << " blocks";
        }
    }
}

TEST_P(Examples, SoftmaxMatchesDoublePrecision) {
    constexpr int kCount = 3 * kSoftmaxRows * kSoftmaxColumns;
    auto *a = allocate<float>(kCount), *c = allocate<float>(kCount);
    std::generate_n(a, kCount, [&] { return random_logit(); });
    launch(GetParam()->softmax, 3, {{a, {1, kSoftmaxColumns}}, {}, {c, {1, kSoftmaxColumns}}, 1, 0});
    for (int row = 0; row < kCount; row += kSoftmaxColumns) {
        double total = 0;
        for (int n = row; n < row + kSoftmaxColumns; n++) total += std::exp(double{a[n]});
        for (int n = row; n < row + kSoftmaxColumns; n++)
            ASSERT_NEAR(c[n] / (std::exp(double{a[n]}) / total), 1, 1e-5) << "element " << n;
    }
}

INSTANTIATE_TEST_SUITE_P(Simulated, Examples,
                         testing::Values(&examples_sm_80, &examples_sm_90a, &examples_gfx90a,
                                         &examples_gfx942, &examples_gfx950, &examples_gfx1100),
                         [](const auto &info) { return info.param->architecture; });

}  // namespace
}  // namespace halation::tile::examples
