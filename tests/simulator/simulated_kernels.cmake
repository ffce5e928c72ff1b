# Builds emitted GPU source for the host.
include_guard(GLOBAL)

# Makes `target`'s sources compile as emitted source for the simulated `architecture`.
function(halation_compile_as_simulated target architecture)
  target_link_libraries(${target} PRIVATE halation_simulated_machine)
  target_compile_definitions(${target} PRIVATE TILE_SIMULATED="${architecture}" TILE_SIMULATED_${architecture})
  # The simulator's own instructions take most of the time, so a quick build matters more here.
  target_compile_options(${target} PRIVATE -O0 -g0 -w -fno-strict-aliasing -fno-semantic-interposition)
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)
endfunction()

# Sets `sources` to files in `here` that each include a few of the kernels that follow, from `folder`. Kernels that
# are compiled together share the work on the device's headers.
function(_halation_batch_simulated sources architecture folder here)
  _halation_source_suffix(suffix ${architecture})
  set(waiting ${ARGN})
  set(written "")
  while(waiting)
    list(SUBLIST waiting 0 8 batch)
    list(REMOVE_ITEM waiting ${batch})
    list(GET batch 0 first)
    list(TRANSFORM batch REPLACE .+ "${folder}/\\0.${suffix}")
    list(JOIN batch "\"\n#include \"" includes)
    file(CONFIGURE OUTPUT "${here}/batch_${first}.cpp" CONTENT "#include \"${includes}\"\n")
    set_source_files_properties("${here}/batch_${first}.cpp" PROPERTIES OBJECT_DEPENDS "${batch}")
    list(APPEND written "${here}/batch_${first}.cpp")
  endwhile()
  set(${sources} ${written} PARENT_SCOPE)
endfunction()

# Adds the static library `library`, which defines <kernel>_in_simulator for each kernel that follows.
# The generator has written their sources and entries to `folder`.
function(halation_simulate_kernels library architecture folder)
  set(here "${CMAKE_CURRENT_BINARY_DIR}/${architecture}")
  # Most tests run these. The others would take longer to optimize than to run.
  set(busy ${ARGN})
  list(FILTER busy INCLUDE REGEX "_(general.*|any_format|decode|prefill|prefill_options|mla)_bf16_")
  set(others ${ARGN})
  list(REMOVE_ITEM others "" ${busy})
  _halation_batch_simulated(busy_sources ${architecture} "${folder}" "${here}" ${busy})
  _halation_batch_simulated(other_sources ${architecture} "${folder}" "${here}" ${others})
  set_source_files_properties(${busy_sources} PROPERTIES COMPILE_OPTIONS -Og)

  set(entries "")
  set(entry_files "")
  foreach(kernel IN LISTS ARGN)
    list(APPEND entry_files "${folder}/${kernel}.entry")
    string(APPEND entries "extern \"C\" void ${kernel}_simulated(const void *);\n"
      "#define ${kernel} ${kernel}_in_simulator\n#include \"${folder}/${kernel}.entry\"\n")
  endforeach()
  file(CONFIGURE OUTPUT "${here}/entries.cpp" @ONLY CONTENT [[
// Generated from the kernel list.
#include "runtime/abi/gpu_code.h"
#include "runtime/abi/kernel_table.h"

#define HALATION_KERNEL_IMAGE(kernel) nullptr, kernel##_simulated
@entries@]])
  set_source_files_properties("${here}/entries.cpp" PROPERTIES OBJECT_DEPENDS "${entry_files}")
  add_library(${library} STATIC "${here}/entries.cpp" ${busy_sources} ${other_sources})
  halation_compile_as_simulated(${library} ${architecture})
endfunction()

# Writes a source file in which halation::internal::simulated_kernels returns the given kernels.
function(halation_write_simulated_table file)
  list(TRANSFORM ARGN APPEND _in_simulator OUTPUT_VARIABLE renamed)
  _halation_write_table("${file}" simulated_kernels ${renamed})
endfunction()
