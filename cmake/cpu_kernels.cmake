# Compiles the kernels of one CPU target. One run of the generator makes them all, since they share parts.
# It leaves <kernel>.stmt (the lowered Halide) and parts/*.s beside the two sources.
include_guard(GLOBAL)

function(_halation_compile_cpu sources generator target folder)
  set(lines "")
  foreach(kernel IN LISTS ARGN)
    get_property(arguments GLOBAL PROPERTY halation_arguments_${kernel})
    list(JOIN arguments " " line)
    string(APPEND lines "${line}\n")
  endforeach()
  file(CONFIGURE OUTPUT "${folder}/kernels.txt" CONTENT "${lines}" @ONLY)
  list(LENGTH ARGN count)
  set(made "${folder}/kernels.s" "${folder}/kernels.cpp")
  add_custom_command(OUTPUT ${made}
    COMMAND ${generator} "folder=${folder}" "list=${folder}/kernels.txt"
    DEPENDS ${generator} "${folder}/kernels.txt"
    COMMENT "Generating ${count} kernels for ${target}" VERBATIM)
  set(${sources} ${made} PARENT_SCOPE)
endfunction()
