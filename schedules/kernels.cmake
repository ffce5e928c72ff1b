# The one list of kernels. The libraries, the dispatch table and the tests all come from it.
# cmake/kernels.cmake describes the format.
set(HALATION_KERNEL_LIST "")

# Adds GPU attention kernels.
macro(_halation_typed_tile name targets types dims schedule options)
  set(generator paged_attention)
  if("${dims}" MATCHES "[+]")
    set(generator mla_decode)
  endif()
  list(APPEND HALATION_KERNEL_LIST KERNEL ${name} GENERATOR ${generator} TARGETS ${targets} TYPES ${types}
    DIMS ${dims} SCHEDULE ${schedule} OPTIONS ${options} PARAMETERS ${ARGN})
endmacro()

# The same for both 16-bit types. f16 needs a few more registers, and f16:name=value is a parameter for it alone.
macro(_halation_gpu_tile name targets dims schedule options)
  set(of_bf16 ${ARGN})
  list(TRANSFORM of_bf16 REPLACE "^f16:" "" OUTPUT_VARIABLE of_f16)
  list(FILTER of_bf16 EXCLUDE REGEX "^f16:")
  _halation_typed_tile(${name} "${targets}" bf16 "${dims}" ${schedule} "${options}" ${of_bf16})
  _halation_typed_tile(${name} "${targets}" f16 "${dims}" ${schedule} "${options}" ${of_f16})
endmacro()

# The same for two sets of targets. The parameters after BUT are for the second, and replace the others.
macro(_halation_two_tiles name first second dims schedule options)
  cmake_parse_arguments(tile "" "" BUT ${ARGN})
  _halation_gpu_tile(${name} "${first}" "${dims}" ${schedule} "${options}" ${tile_UNPARSED_ARGUMENTS})
  _halation_gpu_tile(${name} "${second}" "${dims}" ${schedule} "${options}" ${tile_UNPARSED_ARGUMENTS} ${tile_BUT})
endmacro()

# The same for the caches that engines keep, which have no scale for each token. Block scales become factors of Q's
# type, and only bf16 has the range for all of them.
macro(_halation_bf16_tile name targets dims schedule options)
  _halation_typed_tile(${name} "${targets}" bf16 "${dims}" ${schedule} "head_scales;${options}" ${ARGN})
endmacro()

# Adds kernels that score keys for selection. FP8 is computed in bf16, and so is all that CPUs' dot products take.
macro(_halation_select name targets schedule options)
  set(select GENERATOR select_keys TARGETS ${targets} DIMS 128 SCHEDULE ${schedule} PARAMETERS ${ARGN} OPTIONS ${options})
  set(types bf16 f16)
  if("${ARGN}" MATCHES "operands=")
    set(types bf16)
  endif()
  list(APPEND HALATION_KERNEL_LIST KERNEL ${name} TYPES ${types} ${select}
    KERNEL ${name}_fp8 TYPES bf16 ${select} fp8 fp8_queries only_e4m3)
endmacro()

# Decode waits on memory, so its kernels carry every option behind a branch.
set(every also_contiguous softcap biases)
set(every_fp8 fp8 ${every} query_scale)
# These cost a tile's start some time, so the kernels that dense calls depend on leave them out.
set(skips ranges skipping)
set(sparse ${skips} lists)
# For what is too rare for a kernel of its own.
set(rare_fp8 general ${every_fp8} ${sparse})
set(any_format any_format unaligned ${every} ${sparse})
set(e4m3 fp8 only_e4m3 also_contiguous)
# A call that one kernel with these options takes must find both a short and a tall tile among them.
set(fp8_queries ${e4m3} fp8_queries query_scale)
# DeepSeek's, by the bytes of a row.
set(rows_656 scaled_by_128 lists)
set(rows_584 scaled_by_64 lists rope_is_value)

foreach(part cpu cuda amdgpu)
  include("${CMAKE_CURRENT_LIST_DIR}/${part}/kernels.cmake")
endforeach()

# What is the same for every GPU.
set(gpus ${cuda} ${amdgpus})
list(APPEND HALATION_KERNEL_LIST
  KERNEL merge GENERATOR merge_states TARGETS ${gpus} TYPES bf16 f16 DIMS 512 SCHEDULE gpu_merge
  KERNEL append GENERATOR append_kv TARGETS ${gpus} TYPES bf16 f16 DIMS 512 SCHEDULE gpu_append OPTIONS general
  KERNEL append_fp8 GENERATOR append_kv TARGETS ${gpus} TYPES bf16 f16 f32 DIMS 512 SCHEDULE gpu_append
    OPTIONS general fp8
  KERNEL append_any GENERATOR append_any TARGETS ${gpus} TYPES bf16 f16 f32 DIMS 512 SCHEDULE gpu_append
    OPTIONS unaligned any_format
  KERNEL convert GENERATOR convert_rows TARGETS ${gpus} TYPES bf16 f16 DIMS 512 SCHEDULE gpu_convert)
