# The body of halation_add_kernels. It works alike in Halation's source tree and in an installed package.
include_guard(GLOBAL)
cmake_policy(VERSION 3.25)
include("${CMAKE_CURRENT_LIST_DIR}/compilers.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/halide.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/kernels.cmake")

function(_halation_load_installed_parts)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  add_library(halation_runtime_headers INTERFACE IMPORTED GLOBAL)
  get_property(public_headers GLOBAL PROPERTY halation_include_folder)
  target_include_directories(halation_runtime_headers INTERFACE "${root}" "${public_headers}")
  target_compile_features(halation_runtime_headers INTERFACE cxx_std_17)
  get_property(families GLOBAL PROPERTY halation_families)
  get_property(folder GLOBAL PROPERTY halation_generator_folder)
  foreach(family IN LISTS families)
    add_library(halation_generator_${family} STATIC IMPORTED GLOBAL)
    set_target_properties(halation_generator_${family} PROPERTIES
      IMPORTED_LOCATION "${folder}/libhalation_generator_${family}.a")
  endforeach()
  include("${root}/schedules/kernels.cmake")
  _halation_read_list(listed "" ${HALATION_KERNEL_LIST})
endfunction()
if(NOT TARGET halation_runtime_headers)
  _halation_load_installed_parts()
endif()

# Sets `problem` to why this project cannot build kernels for a target, or to nothing.
function(_halation_target_problem problem target)
  get_property(built_targets GLOBAL PROPERTY halation_targets)
  _halation_family(family ${target})
  if(NOT target IN_LIST HALATION_KNOWN_TARGETS)
    list(JOIN HALATION_KNOWN_TARGETS " " names)
    message(FATAL_ERROR "TARGETS has '${target}'; it may have: ${names}")
  elseif(NOT target IN_LIST built_targets)
    set(why "Halation was built without it (add it to HALATION_TARGETS)")
  elseif(NOT TARGET halation_generator_${family})
    set(why "a Halation that was cross-compiled has no generators")
  else()
    _halation_compiler_problem(why ${target})
  endif()
  set(${problem} "${why}" PARENT_SCOPE)
endfunction()

# Adds a family's generator program: Halation's, with the user's schedules and variants linked in.
function(_halation_user_generator program name family)
  set(${program} ${name}_generate_${family} PARENT_SCOPE)
  if(TARGET ${name}_generate_${family})
    return()
  endif()
  add_executable(${name}_generate_${family} EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${name}_schedules>)
  # Schedules register themselves, and nothing refers to them.
  target_link_libraries(${name}_generate_${family} PRIVATE
    "$<LINK_LIBRARY:WHOLE_ARCHIVE,halation_generator_${family}>" halation_halide)
endfunction()

function(_halation_add_kernels name)
  list(FIND ARGN KERNEL first)
  if(first LESS 0)
    message(FATAL_ERROR "halation_add_kernels(${name}) has no KERNEL")
  endif()
  list(SUBLIST ARGN 0 ${first} head)
  list(SUBLIST ARGN ${first} -1 groups)
  cmake_parse_arguments(given "" "" SOURCES ${head})
  if(given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "halation_add_kernels(${name}): cannot understand '${given_UNPARSED_ARGUMENTS}'")
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.kernels")
  string(MAKE_C_IDENTIFIER "${name}" identifier)

  if(NOT given_SOURCES)
    set(given_SOURCES "${folder}/no_schedules.cpp")
    file(CONFIGURE OUTPUT "${given_SOURCES}" CONTENT "// These kernels use Halation's own schedules.\n")
  endif()
  add_library(${name}_schedules OBJECT EXCLUDE_FROM_ALL ${given_SOURCES})
  target_link_libraries(${name}_schedules PRIVATE halation_runtime_headers halation_halide)
  # Generators spend their time inside libHalide; optimizing them would only slow the build.
  target_compile_options(${name}_schedules PRIVATE -O0)

  get_property(built GLOBAL PROPERTY halation_built_kernels)
  _halation_read_list(kernels "${built}" ${groups})
  set(targets "")
  foreach(kernel IN LISTS kernels)
    get_property(target GLOBAL PROPERTY halation_target_${kernel})
    list(APPEND targets ${target})
  endforeach()
  list(REMOVE_DUPLICATES targets)

  add_library(${name} STATIC "${folder}/table.cpp" "${folder}/register.cpp")
  set(built "")
  foreach(target IN LISTS targets)
    _halation_target_problem(problem ${target})
    if(problem)
      message(STATUS "${name}: leaving out the ${target} kernels: ${problem}")
      continue()
    endif()
    set(chosen "")
    foreach(kernel IN LISTS kernels)
      get_property(its_target GLOBAL PROPERTY halation_target_${kernel})
      if(its_target STREQUAL target)
        list(APPEND chosen ${kernel})
      endif()
    endforeach()
    _halation_family(family ${target})
    _halation_user_generator(generator ${name} ${family})
    _halation_kernel_library(${name}_${target} ${generator} ${target} "${folder}/${target}" ${chosen})
    target_link_libraries(${name} PRIVATE ${name}_${target})
    list(APPEND built ${chosen})
  endforeach()
  if(NOT built)
    message(FATAL_ERROR "halation_add_kernels(${name}) has no kernel that can be built; the messages above say why")
  endif()

  _halation_write_table("${folder}/table.cpp" kernels_of_${identifier} ${built})
  file(CONFIGURE OUTPUT "${folder}/register.cpp" @ONLY CONTENT [[
// Generated by halation_add_kernels.
#include "runtime/abi/kernel_table.h"

namespace halation::internal {
KernelTable kernels_of_@identifier@();

// Before the program's own constructors, which may already open a device.
extern "C" __attribute__((constructor(101))) void halation_register_@identifier@() {
    register_kernels(kernels_of_@identifier@(), kKernelInterface);
}
}  // namespace halation::internal
]])
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(${name} PRIVATE $<BUILD_INTERFACE:halation_runtime_headers>)
  # Nothing refers to the constructor, so the linker must be told to keep it.
  target_link_options(${name} INTERFACE "LINKER:--undefined=halation_register_${identifier}")

  list(JOIN built "|" pattern)
  add_custom_target(${name}_show VERBATIM USES_TERMINAL COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${folder}"
    "-DKERNEL=^(${pattern})$" -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/show_kernel.cmake")
  add_dependencies(${name}_show ${name})
endfunction()
