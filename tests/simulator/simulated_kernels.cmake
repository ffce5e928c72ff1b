# Builds emitted GPU source for the host.
include_guard(GLOBAL)

# Makes `target`'s sources compile as emitted source for the simulated `architecture`.
function(halation_compile_as_simulated target architecture)
  target_link_libraries(${target} PRIVATE halation_simulated_machine)
  target_compile_definitions(${target} PRIVATE TILE_SIMULATED="${architecture}" TILE_SIMULATED_${architecture})
  # The simulator's own instructions take most of the time, so a quick build matters more here.
  target_compile_options(${target} PRIVATE -Og -g0 -w -fno-strict-aliasing -fno-semantic-interposition)
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)
endfunction()

# Adds the static library `library`, which defines <kernel>_in_simulator for each kernel that follows.
# The generator has written their sources and entries to `folder`.
function(halation_simulate_kernels library architecture folder)
  _halation_source_suffix(extension ${architecture})
  set(here "${CMAKE_CURRENT_BINARY_DIR}/${architecture}")
  set(sources "${here}/entries.cpp")
  set(entries "")
  set(entry_files "")
  foreach(kernel IN LISTS ARGN)
    file(CONFIGURE OUTPUT "${here}/${kernel}.cpp" CONTENT "#include \"${folder}/${kernel}.${extension}\"\n")
    set_source_files_properties("${here}/${kernel}.cpp" PROPERTIES OBJECT_DEPENDS "${folder}/${kernel}.${extension}")
    # Few tests run the twins in f16, so those take longer to optimize than to run.
    if(kernel MATCHES "_f16_")
      set_source_files_properties("${here}/${kernel}.cpp" PROPERTIES COMPILE_OPTIONS -O0)
    endif()
    list(APPEND sources "${here}/${kernel}.cpp")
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
  add_library(${library} STATIC ${sources})
  halation_compile_as_simulated(${library} ${architecture})
endfunction()

# Writes a source file in which halation::internal::simulated_kernels returns the given kernels.
function(halation_write_simulated_table file)
  list(TRANSFORM ARGN APPEND _in_simulator OUTPUT_VARIABLE renamed)
  _halation_write_table("${file}" simulated_kernels ${renamed})
endfunction()
