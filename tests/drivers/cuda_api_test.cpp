// Compares our declarations of CUDA's driver API with the toolkit's.
#include "runtime/gpu/cuda_api.h"

#include <cuda.h>
#include <gtest/gtest.h>

#include "runtime/abi/gpu_code.h"
#include "tests/drivers/same_abi.h"

namespace halation::internal::cuda {
namespace {

using namespace vendor;

TEST(CudaApi, FunctionsHaveTheHeadersVersionsAndParameters) {
#define EXPECT_SAME_IN_CUDA(name, cuda_symbol, hip_symbol, Type) \
    EXPECT_STREQ(#cuda_symbol, EXPANDED_SYMBOL(cuda_symbol));    \
    EXPECT_SAME_FUNCTION(name, cuda_symbol, Type)
    HALATION_STARTING_FUNCTIONS(EXPECT_SAME_IN_CUDA)
    HALATION_WORKING_FUNCTIONS(EXPECT_SAME_IN_CUDA)
    HALATION_CUDA_FUNCTIONS(EXPECT_SAME_FUNCTION)
}

TEST(CudaApi, ConstantsAreTheHeaders) {
    const std::vector<std::pair<int, int>> pairs = {
        {kSuccess, CUDA_SUCCESS},
        {kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY},
        {kNotInitialized, CUDA_ERROR_NOT_INITIALIZED},
        {kNoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU},
        {kUnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION},
        {kProcessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {kL2Bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
        {kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
        {kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
        {kSharedBytesPerCta, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
        {kMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES},
        {kPreferredCarveOut, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT},
        {kCarveOutAllShared, CU_SHAREDMEM_CARVEOUT_MAX_SHARED},
        {kProgrammaticStreamSerialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION},
        {kCaptureRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED},
        {kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE},
        {kMapUint8, CU_TENSOR_MAP_DATA_TYPE_UINT8},
        {kMapUint16, CU_TENSOR_MAP_DATA_TYPE_UINT16},
        {kMapUint32, CU_TENSOR_MAP_DATA_TYPE_UINT32},
        {kMapNotInterleaved, CU_TENSOR_MAP_INTERLEAVE_NONE},
        {kMapSwizzle128, CU_TENSOR_MAP_SWIZZLE_128B},
        {kMapPromote128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B},
        {kMapFillZeros, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE},
        {int(kLastSpecialStream), int(uintptr_t(CU_STREAM_PER_THREAD))}};
    for (size_t n = 0; n < pairs.size(); n++) EXPECT_EQ(pairs[n].first, pairs[n].second) << "pair " << n;
}

TEST(CudaApi, StructsHaveTheHeadersLayouts) {
    EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
    EXPECT_EQ(offsetof(LaunchAttribute, value),
              offsetof(CUlaunchAttribute, value.programmaticStreamSerializationAllowed));
    EXPECT_EQ(sizeof(LaunchConfig), sizeof(CUlaunchConfig));
    EXPECT_EQ(offsetof(LaunchConfig, cta), offsetof(CUlaunchConfig, blockDimX));
    EXPECT_EQ(offsetof(LaunchConfig, shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes));
    EXPECT_EQ(offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
    EXPECT_EQ(offsetof(LaunchConfig, attributes), offsetof(CUlaunchConfig, attrs));
    EXPECT_EQ(offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));
    EXPECT_EQ(sizeof(TensorMap), sizeof(CUtensorMap));
    EXPECT_GE(alignof(TensorMap), 64U);
}

}  // namespace
}  // namespace halation::internal::cuda
