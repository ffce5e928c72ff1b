#include "call.h"

#include <dlfcn.h>
#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <stdexcept>
#include <string>

namespace halation::pytorch {
namespace {

halation_dtype dtype_of(const char *name, const Tensor &tensor) {
    // Tensor::scalar_type refuses the types that the stable ABI of 2.10 did not name, E8M0 among them.
    int32_t code = 0;
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_dtype(tensor.get(), &code));
    switch (const auto type = static_cast<ScalarType>(code)) {
        case ScalarType::BFloat16:
            return HALATION_BF16;
        case ScalarType::Half:
            return HALATION_F16;
        case ScalarType::Float:
            return HALATION_F32;
        case ScalarType::Float8_e4m3fn:
            return HALATION_F8_E4M3FN;
        case ScalarType::Float8_e4m3fnuz:
            return HALATION_F8_E4M3FNUZ;
        case ScalarType::Float8_e5m2:
            return HALATION_F8_E5M2;
        case ScalarType::Float8_e8m0fnu:
            return HALATION_F8_E8M0;
        case ScalarType::Int:
            return HALATION_I32;
        case ScalarType::Long:
            return HALATION_I64;
        case ScalarType::Bool:
            return HALATION_BOOL;
        case ScalarType::Byte:
        case ScalarType::Float4_e2m1fn_x2:
            return HALATION_U8;
        default:
            throw std::runtime_error(std::string(name) + " has the type " +
                                     torch::headeronly::toString(type) + ", which Halation does not take");
    }
}

std::string device_name(int32_t type, int32_t index) {
    if (type == aoti_torch_device_type_cpu()) return "cpu";
    return type == aoti_torch_device_type_cuda() ? "cuda:" + std::to_string(index) : "another kind of device";
}

// PyTorch calls both vendors' cards "cuda". Their streams are known to a library that only its GPU builds
// have, so linking to it would tie the wheel to one of them.
struct GpuLibrary {
    halation_device_type vendor;
    AOTITorchError (*current_stream)(int32_t device_index, void **stream);
};

GpuLibrary find_gpu_library() {
    for (const auto &[file, vendor] : {std::pair{"libtorch_cuda.so", HALATION_DEVICE_CUDA},
                                       std::pair{"libtorch_hip.so", HALATION_DEVICE_HIP}}) {
        void *library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
        if (void *function = library ? dlsym(library, "aoti_torch_get_current_cuda_stream") : nullptr)
            return {vendor, reinterpret_cast<decltype(GpuLibrary::current_stream)>(function)};
    }
    throw std::runtime_error("this PyTorch was built for neither CUDA nor ROCm");
}

void run_on_torch_threads(void * /*pool*/, int32_t count, halation_task task, void *closure) {
    torch::stable::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; index++) task(closure, static_cast<int32_t>(index));
    });
}

Context context_of(int32_t device_type, int32_t device_index) {
    if (device_type == aoti_torch_device_type_cpu()) {
        Context context;
        context.parallel_for = run_on_torch_threads;
        context.threads = static_cast<int32_t>(torch::stable::get_num_threads());
        return context;
    }
    static const GpuLibrary gpu = find_gpu_library();
    Context context(gpu.vendor, device_index);
    TORCH_ERROR_CODE_CHECK(gpu.current_stream(device_index, &context.stream));
    return context;
}

}  // namespace

halation_tensor Call::view(const char *name, Tensor tensor) {
    int32_t type = 0;
    TORCH_ERROR_CODE_CHECK(aoti_torch_get_device_type(tensor.get(), &type));
    const int32_t index = type == aoti_torch_device_type_cpu() ? -1 : tensor.get_device_index();
    if (first_name_ == nullptr) {
        first_name_ = name;
        device_type_ = type;
        device_index_ = index;
    } else if (type != device_type_ || index != device_index_) {
        throw std::runtime_error(std::string(name) + " is on " + device_name(type, index) + ", but " +
                                 first_name_ + " is on " + device_name(device_type_, device_index_));
    }

    const auto shape = tensor.sizes(), strides = tensor.strides();
    halation_tensor view{
        tensor.data_ptr(), dtype_of(name, tensor), static_cast<int32_t>(shape.size()), {}, {}};
    // With too many dimensions the rank stays, for the call to refuse.
    const size_t rank = std::min<size_t>(shape.size(), HALATION_MAX_RANK);
    std::copy_n(shape.begin(), rank, view.shape);
    std::copy_n(strides.begin(), rank, view.strides);
    // PyTorch gives an extent of 1 any stride.
    if (rank > 0 && view.shape[rank - 1] <= 1) view.strides[rank - 1] = 1;
    tensors_.push_back(std::move(tensor));
    return view;
}

halation_tensor Call::view_packed(const char *name, Tensor tensor) {
    const halation_tensor given = view(name, std::move(tensor));
    if (given.rank == 0 || given.rank > HALATION_MAX_RANK || given.strides[given.rank - 1] == 1) return given;
    return view(name, torch::stable::contiguous(tensors_.back()));
}

const Context &Call::context() {
    if (!context_) context_ = context_of(device_type_, device_index_);
    return *context_;
}

Tensor Call::allocate(ScalarType type, int32_t rank, const int64_t *shape) const {
    const halation_tensor packed = halation_contiguous(nullptr, HALATION_DTYPE_NONE, rank, shape);
    AtenTensorHandle handle = nullptr;
    if (aoti_torch_empty_strided(rank, shape, packed.strides, static_cast<int32_t>(type), device_type_,
                                 device_index_, &handle) != AOTI_TORCH_SUCCESS)
        throw std::runtime_error(device_name(device_type_, device_index_) +
                                 " is out of memory for attention's result or workspace");
    return Tensor(handle);
}

void Call::allocate_workspace(size_t bytes) {
    if (bytes == 0) return;
    const auto extent = static_cast<int64_t>(bytes);
    context();
    context_->workspace = tensors_.emplace_back(allocate(ScalarType::Byte, 1, &extent)).data_ptr();
    context_->workspace_bytes = bytes;
}

}  // namespace halation::pytorch
