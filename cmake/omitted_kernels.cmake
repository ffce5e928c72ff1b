# Describes the kernels that the build's options leave out, so that a refusal can name the option.
include_guard(GLOBAL)

# Sets `changes` to the list of changes to the options that would bring a kernel back.
function(_halation_changes_for changes kernel)
  foreach(field target type dims)
    get_property(${field} GLOBAL PROPERTY halation_${field}_${kernel})
  endforeach()
  set(found "")
  if(NOT target IN_LIST HALATION_TARGETS)
    list(APPEND found "add ${target} to HALATION_TARGETS")
  endif()
  if(NOT type IN_LIST HALATION_TYPES)
    list(APPEND found "add ${type} to HALATION_TYPES")
  endif()
  _halation_family(family ${target})
  if(NOT family STREQUAL "cpu" AND NOT HALATION_DIMS STREQUAL "all" AND NOT dims IN_LIST HALATION_DIMS)
    list(APPEND found "add ${dims} to HALATION_DIMS")
  endif()
  if(NOT kernel MATCHES "${HALATION_ONLY}")
    list(APPEND found "clear HALATION_ONLY")
  endif()
  set(${changes} "${found}" PARENT_SCOPE)
endfunction()

# Writes the definition of omitted_kernels(). A refusal names the first entry that would serve, so the
# entries that need the fewest changes come first, and of those the ones with the smallest dimensions.
function(_halation_write_omitted file)
  set(entries "")
  foreach(kernel IN LISTS ARGN)
    foreach(field target type dims generator options format)
      get_property(${field} GLOBAL PROPERTY halation_${field}_${kernel})
    endforeach()
    if(generator STREQUAL "merge_splits" OR format)
      continue()
    endif()
    set(kind attention)
    if(generator MATCHES "^(merge_states|append_kv|select_keys|convert_rows)$")
      set(kind ${generator})
    elseif(generator STREQUAL "append_any")
      set(kind append_kv)
    endif()
    # CPU kernels and appends take more than the list says; see runtime/abi/head_dims.h.
    _halation_family(family ${target})
    if(family STREQUAL "cpu" AND kind STREQUAL "attention")
      string(APPEND options ",any_queries")
      if(type STREQUAL "f32")
        string(APPEND options ",query_scale")
      endif()
      if(kernel MATCHES "prefill.*_fp8")
        string(APPEND options ",any_format")
      endif()
    endif()
    if(family STREQUAL "cpu" AND generator STREQUAL "mla_decode")
      string(APPEND options ",rope_is_value")
    elseif(dims STREQUAL "512" AND (kind MATCHES "append_kv|convert_rows" OR (family STREQUAL "cpu" AND kind STREQUAL "attention")))
      set(dims 576/512)
    endif()
    if(dims MATCHES "^([0-9]+)/([0-9]+)$")
      set(sizes "${CMAKE_MATCH_1}, ${CMAKE_MATCH_2}, 0")
    elseif(dims MATCHES "^([0-9]+)\\+([0-9]+)$")
      set(latent ${CMAKE_MATCH_1})
      set(rope ${CMAKE_MATCH_2})
      set(value ${latent})
      if(options MATCHES "rope_is_value")
        math(EXPR value "${latent} + ${rope}")
      endif()
      set(sizes "${latent}, ${value}, ${rope}")
    else()
      set(sizes "${dims}, ${dims}, 0")
    endif()
    set(paged true)
    if(generator STREQUAL "flash_attention")
      set(paged false)
    endif()
    _halation_changes_for(changes ${kernel})
    list(LENGTH changes count)
    list(JOIN changes " and " advice)
    string(TOUPPER "HALATION_${type}" dtype)
    list(APPEND entries "${count} ${sizes}:        {{\"${kernel}\", \"${target}\", nullptr, {}, \
KernelKind::${kind}, ${dtype}, ${sizes}, 0, 0, abilities_of(\"${options}\", ${paged}), nullptr}, \"${advice}\"},\n")
  endforeach()
  list(SORT entries COMPARE NATURAL)
  list(TRANSFORM entries REPLACE "^[0-9, ]+:" "")
  list(JOIN entries "" entries)
  file(CONFIGURE OUTPUT "${file}" @ONLY CONTENT [[
// Generated from the kernel list.
#include "runtime/abi/kernel_table.h"

namespace halation::internal {
std::vector<OmittedKernel> omitted_kernels() {
    static const OmittedKernel kernels[] = {
@entries@        {}};
    return {std::begin(kernels), std::end(kernels) - 1};
}
}  // namespace halation::internal
]])
endfunction()
