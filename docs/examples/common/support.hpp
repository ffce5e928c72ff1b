// What the examples share: memory on the CPU or on a CUDA card, bf16 numbers, and a comparison.
#pragma once
#include <cmath>
#include <cstring>
#include <halation/halation.hpp>
#include <iostream>
#include <memory>
#include <random>

#ifdef EXAMPLE_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

namespace example {

using Bf16 = uint16_t;

inline float to_float(Bf16 number) {
    const uint32_t bits = uint32_t{number} << 16;
    float value = 0;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

inline std::vector<Bf16> random_numbers(size_t count, unsigned seed) {
    std::mt19937 engine(seed);
    std::normal_distribution<float> normal;
    std::vector<Bf16> numbers(count);
    for (Bf16 &number : numbers) {
        const float value = normal(engine);
        uint32_t bits = 0;
        std::memcpy(&bits, &value, sizeof bits);
        number = static_cast<Bf16>(bits >> 16);
    }
    return numbers;
}

// Prints the relative L2 difference, and throws if it is above Halation's bound for bf16.
inline void expect_close(const std::string &what, const std::vector<Bf16> &got,
                         const std::vector<Bf16> &wanted) {
    double difference = 0, size = 0;
    for (size_t n = 0; n < wanted.size(); n++) {
        difference += std::pow(to_float(got.at(n)) - to_float(wanted[n]), 2);
        size += std::pow(to_float(wanted[n]), 2);
    }
    const double relative = std::sqrt(difference / size);
    std::cout << what << ": relative difference " << relative << '\n';
    if (std::isnan(relative) || relative > 5e-3) throw std::runtime_error(what + ": the results differ");
}

#ifdef EXAMPLE_HAS_CUDA
inline void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}
#endif

// The first CUDA card if there is one, and else the CPU. It owns all the memory that it hands out.
class Device {
public:
    halation::Context context;

    Device() {
#ifdef EXAMPLE_HAS_CUDA
        if (halation_device_count(HALATION_DEVICE_CUDA) > 0) {
            context.device_type = HALATION_DEVICE_CUDA;
            cudaStream_t stream = nullptr;
            check(cudaStreamCreate(&stream));
            owned_.emplace_back(stream, cudaStreamDestroy);
            context.stream = stream;
        }
#endif
        halation::initialize(context);
    }

    bool is_cuda() const { return context.device_type == HALATION_DEVICE_CUDA; }

    template <class Element>
    halation_tensor tensor(halation_dtype type, std::initializer_list<int64_t> shape) {
        halation_tensor made = halation::view(nullptr, type, shape);
        made.data = allocate(elements(made) * sizeof(Element));
        return made;
    }
    halation_tensor bf16(std::initializer_list<int64_t> shape) { return tensor<Bf16>(HALATION_BF16, shape); }
    halation_tensor i32(std::initializer_list<int64_t> shape) { return tensor<int32_t>(HALATION_I32, shape); }
    halation_tensor indices(const std::vector<int32_t> &values) {
        return write(i32({static_cast<int64_t>(values.size())}), values);
    }
    halation_tensor random(std::initializer_list<int64_t> shape, unsigned seed) {
        const halation_tensor made = bf16(shape);
        return write(made, random_numbers(elements(made), seed));
    }

    template <class Element>
    halation_tensor write(const halation_tensor &to, const std::vector<Element> &values) {
        copy(to.data, values.data(), values.size() * sizeof(Element));
        return to;
    }
    template <class Element = Bf16>
    std::vector<Element> read(const halation_tensor &from) {
        std::vector<Element> values(elements(from));
        copy(values.data(), from.data, values.size() * sizeof(Element));
        return values;
    }

    // Makes the context's workspace large enough for this call too.
    template <class Args>
    void reserve_workspace(const Args &args) {
        const size_t bytes = halation::workspace_bytes(args, context);
        if (bytes <= context.workspace_bytes) return;
        context.workspace = allocate(bytes);
        context.workspace_bytes = bytes;
    }

    void synchronize() const {
#ifdef EXAMPLE_HAS_CUDA
        if (is_cuda()) check(cudaStreamSynchronize(static_cast<cudaStream_t>(context.stream)));
#endif
    }

private:
    static size_t elements(const halation_tensor &dense) { return dense.shape[0] * dense.strides[0]; }

    void *allocate(size_t bytes) {
#ifdef EXAMPLE_HAS_CUDA
        if (is_cuda()) {
            void *memory = nullptr;
            check(cudaMalloc(&memory, bytes));
            return owned_.emplace_back(memory, cudaFree).get();
        }
#endif
        return owned_.emplace_back(operator new(bytes), [](void *memory) { operator delete(memory); }).get();
    }

    void copy(void *to, const void *from, size_t bytes) const {
#ifdef EXAMPLE_HAS_CUDA
        if (is_cuda()) {
            check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault,
                                  static_cast<cudaStream_t>(context.stream)));
            return synchronize();
        }
#endif
        std::memcpy(to, from, bytes);
    }

    std::vector<std::shared_ptr<void>> owned_;
};

// Runs an example, and turns its exceptions into an exit status.
template <class Body>
int run(const Body &body) noexcept {
    try {
        Device device;
        std::cout << "On " << halation::describe_device(device.context).name << '\n';
        body(device);
        return 0;
    } catch (const std::exception &error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}

}  // namespace example
