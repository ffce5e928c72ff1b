# Turns a kernel list into generator runs, static libraries and a dispatch table.
#
# A list is a sequence of groups, each of which stands for the product of its TARGETS, TYPES and DIMS:
#   KERNEL name GENERATOR g TARGETS t... TYPES t... DIMS d... SCHEDULE s
#          [OPTIONS o...] [PARAMETERS name=value...] [VARIANT v]
# Each family of targets defines _halation_compile_<family>(sources generator target folder kernel...),
# which sets `sources` to files that define halation::internal::<kernel> for each kernel.
include_guard(GLOBAL)
include("${CMAKE_CURRENT_LIST_DIR}/cpu_kernels.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/gpu_kernels.cmake")

function(_halation_family family target)
  if(target MATCHES "^sm_")
    set(${family} cuda PARENT_SCOPE)
  elseif(target MATCHES "^gfx")
    set(${family} amdgpu PARENT_SCOPE)
  else()
    set(${family} cpu PARENT_SCOPE)
  endif()
endfunction()

# Records one group's kernels. The global property halation_<field>_<kernel> holds each one's fields.
function(_halation_read_group kernels name)
  cmake_parse_arguments(PARSE_ARGV 2 group "" "GENERATOR;SCHEDULE;VARIANT" "TARGETS;TYPES;DIMS;OPTIONS;PARAMETERS")
  if(group_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "KERNEL ${name}: cannot understand '${group_UNPARSED_ARGUMENTS}'")
  endif()
  foreach(required GENERATOR SCHEDULE TARGETS TYPES DIMS)
    if(NOT group_${required})
      message(FATAL_ERROR "KERNEL ${name} lacks ${required}")
    endif()
  endforeach()
  list(JOIN group_OPTIONS "," options)
  list(JOIN group_PARAMETERS "," parameters)
  set(generator ${group_GENERATOR})
  set(found ${${kernels}})
  foreach(target IN LISTS group_TARGETS)
    foreach(type IN LISTS group_TYPES)
      foreach(dims IN LISTS group_DIMS)
        string(MAKE_C_IDENTIFIER "${target}_${name}_${type}_d${dims}" kernel)
        get_property(taken GLOBAL PROPERTY halation_target_${kernel} SET)
        if(taken)
          message(FATAL_ERROR "Two kernels are named ${kernel}")
        endif()
        set(arguments name=${kernel} generator=${generator} architecture=${target} type=${type} dims=${dims}
          options=${options} variant=${group_VARIANT} schedule=${group_SCHEDULE} parameters=${parameters})
        foreach(field target type dims generator options arguments)
          set_property(GLOBAL PROPERTY halation_${field}_${kernel} "${${field}}")
        endforeach()
        list(APPEND found ${kernel})
      endforeach()
    endforeach()
  endforeach()
  set(${kernels} ${found} PARENT_SCOPE)
endfunction()

# Sets `kernels` to the names that the function `reader` finds in the groups that follow.
function(_halation_read_groups kernels reader)
  set(names "")
  set(group "")
  foreach(word IN LISTS ARGN ITEMS KERNEL)
    if(NOT word STREQUAL "KERNEL")
      list(APPEND group "${word}")
    elseif(group)
      cmake_language(CALL ${reader} names ${group})
      set(group "")
    endif()
  endforeach()
  set(${kernels} ${names} PARENT_SCOPE)
endfunction()

# Sets `kernels` to the names of all the kernels in the list that follows.
function(_halation_read_list kernels)
  _halation_read_groups(names _halation_read_group ${ARGN})
  set(${kernels} ${names} PARENT_SCOPE)
endfunction()

# Sets `chosen` to the kernels of one target that the build's options keep.
function(_halation_choose chosen for_target)
  set(kept "")
  # A CPU kernel takes its head dimension at run time, so there is nothing to leave out.
  _halation_family(family ${for_target})
  if(family STREQUAL "cpu")
    set(HALATION_DIMS all)
  endif()
  foreach(kernel IN LISTS ARGN)
    foreach(field target type dims)
      get_property(${field} GLOBAL PROPERTY halation_${field}_${kernel})
    endforeach()
    if(target STREQUAL for_target AND type IN_LIST HALATION_TYPES AND kernel MATCHES "${HALATION_ONLY}"
        AND (HALATION_DIMS STREQUAL "all" OR dims IN_LIST HALATION_DIMS))
      list(APPEND kept ${kernel})
    endif()
  endforeach()
  set(${chosen} ${kept} PARENT_SCOPE)
endfunction()

# Adds the static library `library`, with the given kernels of one target. Generated files go in `folder`.
function(_halation_kernel_library library generator target folder)
  _halation_family(family ${target})
  cmake_language(CALL _halation_compile_${family} sources ${generator} ${target} "${folder}" ${ARGN})
  add_library(${library} STATIC ${sources})
  set_target_properties(${library} PROPERTIES LINKER_LANGUAGE CXX CXX_VISIBILITY_PRESET hidden
    POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:halation_runtime_headers>)
endfunction()

# Writes a source file in which `function` returns the table of the given kernels.
function(_halation_write_table file function)
  set(declarations "")
  set(addresses "")
  foreach(kernel IN LISTS ARGN)
    string(APPEND declarations "extern const Kernel ${kernel};\n")
    string(APPEND addresses "        &${kernel},\n")
  endforeach()
  list(LENGTH ARGN count)
  file(CONFIGURE OUTPUT "${file}" @ONLY CONTENT [[
// Generated from the kernel list.
#include "runtime/kernel_table.h"

namespace halation::internal {
@declarations@
KernelTable @function@() {
    static const Kernel *const kernels[] = {
@addresses@        nullptr};
    return {kernels, @count@};
}
}  // namespace halation::internal
]])
endfunction()
