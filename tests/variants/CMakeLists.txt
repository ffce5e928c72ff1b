# One CPU target and one GPU target of each vendor, to keep the build short.
get_property(built GLOBAL PROPERTY halation_built_kernels)
if(NOT x86_64_decode4_bf16_d512 IN_LIST built)
  message(STATUS "Leaving out the tests of variants: they need the x86_64 target's bf16 kernels")
  return()
endif()
find_package(GTest REQUIRED)

set(definitions arithmetic.cpp chunks.cpp imitation.cpp streaming.cpp ../../docs/examples/format/nibbles.cpp)
halation_add_kernels(halation_imitation SOURCES ${definitions}
  KERNEL imitation LIKE "^x86_64_.*_bf16_" VARIANT imitation
  KERNEL arithmetic LIKE "^x86_64_(decode4|prefill8)_bf16_d512$" VARIANT arithmetic
  KERNEL chunks LIKE "^x86_64_(decode4|prefill8)_bf16_d512$" VARIANT chunks
  KERNEL streaming LIKE "^x86_64_(decode4|prefill8)_bf16_d512$" VARIANT streaming
  KERNEL nibbles LIKE "^x86_64_.*_fp8_bf16_d512$" FORMAT nibbles)
add_executable(halation_own_kernels_tests format_test.cpp own_kernels_test.cpp
  "${CMAKE_CURRENT_BINARY_DIR}/simulated_kernels.cpp")
target_link_libraries(halation_own_kernels_tests PRIVATE halation_imitation halation_test_cases GTest::gtest_main)
add_test(NAME own_kernels COMMAND halation_own_kernels_tests)

# Only the source of these is wanted, for the simulator, so their libraries are neither built nor linked.
set(groups "")
set(devices [["cpu"]])
foreach(target sm_90a gfx942)
  if(${target}_decode_bf16_d128 IN_LIST built)
    list(APPEND groups
      KERNEL imitation LIKE "^${target}_(decode|prefill)_bf16_d128$" VARIANT imitation
      KERNEL arithmetic LIKE "^${target}_prefill_bf16_d128$" VARIANT arithmetic
      KERNEL chunks LIKE "^${target}_(decode|prefill)_bf16_d128$" VARIANT chunks
      KERNEL streaming LIKE "^${target}_(decode|prefill)_bf16_d128$" VARIANT streaming
      KERNEL nibbles LIKE "^${target}_((decode|prefill)_fp8_bf16_d128|append_fp8_bf16_d512)$" FORMAT nibbles)
    set(kernels_${target} imitation_decode_bf16_d128 imitation_prefill_bf16_d128 arithmetic_prefill_bf16_d128
      chunks_decode_bf16_d128 chunks_prefill_bf16_d128 streaming_decode_bf16_d128 streaming_prefill_bf16_d128
      nibbles_decode_fp8_bf16_d128 nibbles_prefill_fp8_bf16_d128 nibbles_append_fp8_bf16_d512)
    list(TRANSFORM kernels_${target} PREPEND ${target}_)
    string(APPEND devices ",\"sim:${target}\"")
  endif()
endforeach()
if(sm_80 IN_LIST HALATION_TARGETS)
  list(APPEND groups KERNEL tutorial GENERATOR flash_attention TARGETS sm_80 TYPES bf16 DIMS 128 SCHEDULE simple_cuda)
  set(kernels_sm_80 sm_80_tutorial_bf16_d128)
  target_compile_definitions(halation_own_kernels_tests PRIVATE HALATION_HAS_TUTORIAL_KERNEL)
endif()
target_compile_definitions(halation_own_kernels_tests PRIVATE "HALATION_VARIANT_DEVICES=${devices}")

if(groups)
  halation_add_kernels(halation_own SOURCES ${definitions} ../../docs/examples/schedule/gpu_schedule.cpp ${groups})
  set_target_properties(halation_own PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
foreach(target sm_80 sm_90a gfx942)
  if(kernels_${target})
    set_target_properties(halation_own_${target} PROPERTIES EXCLUDE_FROM_ALL ON)
    halation_simulate_kernels(halation_own_simulated_${target} ${target}
      "${CMAKE_CURRENT_BINARY_DIR}/halation_own.kernels/${target}" ${kernels_${target}})
    target_link_libraries(halation_own_kernels_tests PRIVATE halation_own_simulated_${target})
  endif()
endforeach()
halation_write_simulated_table("${CMAKE_CURRENT_BINARY_DIR}/simulated_kernels.cpp" ${kernels_sm_80} ${kernels_sm_90a}
  ${kernels_gfx942})
