# halation_add_kernels(<name> [SOURCES file...] KERNEL ... [KERNEL ...])
#
# Adds the static library <name>, whose kernels dispatch prefers in any program that links it, and the
# target <name>_show, which prints what they became. docs/schedules.md is the manual.
include_guard(GLOBAL)
set_property(GLOBAL PROPERTY halation_cmake_folder "${CMAKE_CURRENT_LIST_DIR}")

# A macro, because a function cannot enable a language. Halide is not looked for until the first call.
macro(halation_add_kernels)
  enable_language(CXX ASM)
  get_property(_halation_cmake_folder GLOBAL PROPERTY halation_cmake_folder)
  include("${_halation_cmake_folder}/user_kernels.cmake")
  _halation_add_kernels(${ARGV})
endmacro()
