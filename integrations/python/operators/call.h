// One call from PyTorch: it turns tensors into views, and PyTorch's stream, threads and allocator into a
// context.
#pragma once

#include <torch/csrc/stable/tensor.h>

#include <halation/halation.hpp>
#include <optional>
#include <vector>

namespace halation::pytorch {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

class Call {
public:
    Call() { tensors_.reserve(kUsualTensors); }

    // Views a tensor where it lies. The first one decides the call's device.
    halation_tensor view(const char *name, Tensor tensor);
    // The same, but of a copy if the last stride is not 1.
    halation_tensor view_packed(const char *name, Tensor tensor);

    // For the tensors' device, with PyTorch's current stream or its threads.
    const Context &context();
    // A contiguous tensor on that device, from PyTorch's allocator.
    Tensor allocate(ScalarType type, int32_t rank, const int64_t *shape) const;
    // Adds scratch to the context. The allocator reuses it only in stream order, so it may go with the call.
    void allocate_workspace(size_t bytes);
    bool is_on_gpu() const { return device_type_ != aoti_torch_device_type_cpu(); }

private:
    static constexpr size_t kUsualTensors = 12;

    std::vector<Tensor> tensors_;  // that the views point into
    const char *first_name_ = nullptr;
    int32_t device_type_ = aoti_torch_device_type_cpu(), device_index_ = -1;
    std::optional<Context> context_;
};

}  // namespace halation::pytorch
