# What HALATION_SAMPLE keeps of each GPU target. Compiling them all would take the tests' build an hour.

# The targets of this machine's cards are always whole.
set(whole_targets "")
if(HALATION_SAMPLE AND NOT CMAKE_CROSSCOMPILING)
  _halation_native_gpus(whole_targets)
endif()
# One target of each vendor has machine code for its tuned bf16 kernels of the commonest head dimensions, for plain
# decode and prefill of a few more, and for one of each other kind.
set(lead_targets sm_90a gfx942)
set(lead_sample "_(decode|prefill|sparse|mla).*_bf16_d(128|512_64)$" "_(decode|prefill)_(bf16_d(64|256)|f16_d128)$"
  "_(general|select|select_fp8)_bf16_d128$" "_(merge|append|append_fp8|convert)_bf16_")
list(JOIN lead_sample "|" lead_sample)
# The others have it for these.
set(sample "^[a-z]+_?[0-9]+a?_((decode|decode_fp8|prefill|sparse)_bf16_d128|mla_bf16_d512_64)$")
# The simulator gets the source of all the leads' kernels. Of the others' twins, it gets enough to serve every call.
foreach(target sm_80 gfx90a gfx950 gfx11 gfx12)
  set(simulated_${target}
    "_(bf16|f32)_|_(decode|prefill)_f16_d(64|128)$|general_|any_format|merge|append|convert|select")
endforeach()
# The cards of these can run another target's kernels, so it gets only what is their own, in bf16.
set(simulated_sm_86 "_bf16_")
set(simulated_sm_100 "${sample}|prefill.*_bf16_|_(decode|decode_fp8)_bf16_d[0-9]+$")
set(simulated_sm_120 "_(decode|prefill|mla|sparse|select).*_bf16_")
set(simulated_gfx1100 "${sample}")

# Sets `compiled` to those of a target's kernels that get machine code. All that the simulator gets go in the global
# property halation_kernels_with_source_<target>, and halation_sources_<target> makes the source that nothing else does.
function(_halation_sample compiled target)
  set(with_code ${ARGN})
  set(with_source ${ARGN})
  if(HALATION_SAMPLE AND NOT target IN_LIST whole_targets)
    if(target IN_LIST lead_targets)
      set(sample "${lead_sample}")
    endif()
    list(FILTER with_code INCLUDE REGEX "${sample}")
    list(FILTER with_source INCLUDE REGEX "${simulated_${target}}")
  endif()
  set(${compiled} ${with_code} PARENT_SCOPE)
  if(NOT HALATION_BUILD_TESTS OR CMAKE_CROSSCOMPILING)
    return()
  endif()
  set_property(GLOBAL PROPERTY halation_kernels_with_source_${target} ${with_source})

  list(REMOVE_ITEM with_source "" ${with_code})
  _halation_family(family ${target})
  _halation_generate_gpu_sources(halation_generate_${family} ${target} "${CMAKE_CURRENT_BINARY_DIR}/${target}" ${with_source})
  list(TRANSFORM with_source REPLACE .+ "${CMAKE_CURRENT_BINARY_DIR}/${target}/\\0.entry")
  add_custom_target(halation_sources_${target} DEPENDS ${with_source})
endfunction()
