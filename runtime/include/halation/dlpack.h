/* Optional: makes Halation's views from DLPack's. Needs DLPack's own header, release 0.6 or later.
 * These functions are inline, so a failure sets no message for halation_last_error. */
#ifndef HALATION_DLPACK_H
#define HALATION_DLPACK_H

/* A framework may already have included its own copy. */
#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include "halation/halation.h"

/* HALATION_DTYPE_NONE if Halation has no such type. */
static inline halation_dtype halation_dtype_from_dlpack(DLDataType type) {
    /* DLPack's codes by number, since its older headers lack the later names. */
    const int bool_code = 6, e4m3fn_code = 10, e4m3fnuz_code = 11, e5m2_code = 12, e8m0_code = 14;
    if (type.lanes != 1) return HALATION_DTYPE_NONE;
    if (type.code == kDLBfloat && type.bits == 16) return HALATION_BF16;
    if (type.code == kDLFloat && type.bits == 16) return HALATION_F16;
    if (type.code == kDLFloat && type.bits == 32) return HALATION_F32;
    if (type.code == kDLInt && type.bits == 32) return HALATION_I32;
    if (type.code == kDLInt && type.bits == 64) return HALATION_I64;
    if (type.bits != 8) return HALATION_DTYPE_NONE;
    if (type.code == kDLUInt) return HALATION_U8;
    if (type.code == e8m0_code) return HALATION_F8_E8M0;
    if (type.code == bool_code) return HALATION_BOOL;
    if (type.code == e4m3fn_code) return HALATION_F8_E4M3FN;
    if (type.code == e4m3fnuz_code) return HALATION_F8_E4M3FNUZ;
    return type.code == e5m2_code ? HALATION_F8_E5M2 : HALATION_DTYPE_NONE;
}

/* A view of the same memory. HALATION_UNSUPPORTED: Halation has no such type, or the rank is above
 * HALATION_MAX_RANK. */
static inline halation_status halation_tensor_from_dlpack(const DLTensor *from, halation_tensor *to) {
    if (!from || !to || from->ndim < 0 || (from->ndim > 0 && !from->shape)) return HALATION_INVALID_ARGUMENT;
    const halation_dtype dtype = halation_dtype_from_dlpack(from->dtype);
    if (dtype == HALATION_DTYPE_NONE || from->ndim > HALATION_MAX_RANK) return HALATION_UNSUPPORTED;
    *to = halation_contiguous(from->data, dtype, from->ndim, from->shape);
    if (from->data) to->data = (char *)from->data + from->byte_offset;
    for (int n = 0; from->strides && n < from->ndim; n++) to->strides[n] = from->strides[n];
    return HALATION_OK;
}

/* Sets the context's device. Pinned host memory counts as the CPU's. HALATION_UNSUPPORTED: it is not
 * a CPU, CUDA or ROCm device. */
static inline halation_status halation_device_from_dlpack(DLDevice from, halation_context *to) {
    if (!to) return HALATION_INVALID_ARGUMENT;
    if (from.device_type == kDLCPU || from.device_type == kDLCUDAHost || from.device_type == kDLROCMHost) {
        to->device_type = HALATION_DEVICE_CPU;
        to->device_index = 0;
    } else if (from.device_type == kDLCUDA || from.device_type == kDLCUDAManaged ||
               from.device_type == kDLROCM) {
        to->device_type = from.device_type == kDLROCM ? HALATION_DEVICE_HIP : HALATION_DEVICE_CUDA;
        to->device_index = from.device_id;
    } else {
        return HALATION_UNSUPPORTED;
    }
    return HALATION_OK;
}

#endif
