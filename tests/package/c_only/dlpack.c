/* Merges two states that arrive as DLPack tensors. */
#include <halation/dlpack.h>
#include <stdio.h>

static int failures = 0;
#define EXPECT(condition) expect(condition, #condition)

static void expect(int holds, const char *condition) {
    if (!holds) printf("failed: %s (%s)\n", condition, halation_last_error());
    failures += !holds;
}

int main(void) {
    /* In bf16, ones and threes. They start after one element, and the states lie three apart. */
    uint16_t outs[] = {0, 0x3f80, 0x3f80, 0, 0x4040, 0x4040}, out[] = {0, 0};
    float lses[] = {0, 0};
    int64_t shape[] = {2, 1, 1, 2}, strides[] = {3, 2, 2, 1};
    const DLDevice cpu = {kDLCPU, 0}, rocm = {kDLROCM, 3}, vulkan = {kDLVulkan, 0};
    const DLDataType bf16 = {kDLBfloat, 16, 1}, f32 = {kDLFloat, 32, 1}, f64 = {kDLFloat, 64, 1};
    const DLTensor dl_outs = {outs, cpu, 4, bf16, shape, strides, sizeof outs[0]};
    const DLTensor dl_lses = {lses, cpu, 3, f32, shape, NULL, 0},
                   dl_out = {out, cpu, 3, bf16, shape + 1, NULL, 0};
    const DLTensor doubles = {lses, cpu, 1, f64, shape, NULL, 0};

    halation_context context;
    halation_context_init(&context);
    EXPECT(halation_device_from_dlpack(vulkan, &context) == HALATION_UNSUPPORTED);
    EXPECT(halation_device_from_dlpack(rocm, &context) == HALATION_OK);
    EXPECT(context.device_type == HALATION_DEVICE_HIP && context.device_index == 3);
    EXPECT(halation_device_from_dlpack(cpu, &context) == HALATION_OK);

    halation_merge_args args;
    halation_merge_args_init(&args);
    EXPECT(halation_tensor_from_dlpack(&doubles, &args.lses) == HALATION_UNSUPPORTED);
    EXPECT(halation_tensor_from_dlpack(&dl_outs, &args.outs) == HALATION_OK);
    EXPECT(halation_tensor_from_dlpack(&dl_lses, &args.lses) == HALATION_OK);
    EXPECT(halation_tensor_from_dlpack(&dl_out, &args.out) == HALATION_OK);
    EXPECT(halation_merge_states(&args, &context) == HALATION_OK);
    EXPECT(out[0] == 0x4000 && out[1] == 0x4000);
    return failures != 0;
}
