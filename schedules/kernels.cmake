# The one list of kernels. The libraries, the dispatch table and the tests all come from it.
# cmake/kernels.cmake describes the format.
set(HALATION_KERNEL_LIST "")

# Adds GPU kernels for both 16-bit types.
macro(_halation_gpu_tile name targets dims schedule options)
  set(generator paged_attention)
  if("${dims}" MATCHES "[+]")
    set(generator mla_decode)
  endif()
  list(APPEND HALATION_KERNEL_LIST KERNEL ${name} GENERATOR ${generator} TARGETS ${targets} TYPES bf16 f16
    DIMS ${dims} SCHEDULE ${schedule} OPTIONS ${options} PARAMETERS ${ARGN})
endmacro()

# Decode waits on memory, so its kernels carry every option behind a branch.
set(every also_contiguous softcap biases)
set(every_fp8 fp8 softcap biases)

foreach(part cpu cuda amdgpu)
  include("${CMAKE_CURRENT_LIST_DIR}/${part}/kernels.cmake")
endforeach()

# What is the same for every GPU.
set(gpus ${cuda} ${amdgpus})
list(APPEND HALATION_KERNEL_LIST
  KERNEL merge GENERATOR merge_states TARGETS ${gpus} TYPES bf16 f16 DIMS 512 SCHEDULE gpu_merge
  KERNEL append GENERATOR append_kv TARGETS ${gpus} TYPES bf16 f16 DIMS 512 SCHEDULE gpu_append OPTIONS general
  KERNEL append_fp8 GENERATOR append_kv TARGETS ${gpus} TYPES bf16 f16 DIMS 512 SCHEDULE gpu_append
    OPTIONS general fp8)
