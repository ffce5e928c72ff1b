# Provides halation_halide: Halide 21's header and library.
set(HALATION_HALIDE_DIR "${PROJECT_SOURCE_DIR}/.deps/halide" CACHE PATH "Where the halide wheel is unpacked")
add_library(halation_halide SHARED IMPORTED GLOBAL)
set_target_properties(halation_halide PROPERTIES
  IMPORTED_LOCATION "${HALATION_HALIDE_DIR}/lib64/libHalide.so"
  INTERFACE_INCLUDE_DIRECTORIES "${HALATION_HALIDE_DIR}/include")
