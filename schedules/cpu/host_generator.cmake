# The generator runs on the build machine, so a cross build takes it from a native one.
set(HALATION_HOST_GENERATOR "" CACHE FILEPATH
  "When cross-compiling: a halation_generate_cpu that runs on this machine; by default one is built")
set_target_properties(halation_generators PROPERTIES EXCLUDE_FROM_ALL ON)
add_executable(halation_generate_cpu IMPORTED GLOBAL)

set(program "${HALATION_HOST_GENERATOR}")
if(NOT program)
  include(ExternalProject)
  set(host "${PROJECT_BINARY_DIR}/host")
  set(program "${host}/bin/halation_generate_cpu")
  # A cross environment may export its compilers and flags.
  set(native "${CMAKE_COMMAND}" -E env --unset=CC --unset=CXX --unset=CFLAGS --unset=CXXFLAGS --unset=LDFLAGS
    --unset=CMAKE_TOOLCHAIN_FILE "${CMAKE_COMMAND}")
  ExternalProject_Add(halation_host_generator SOURCE_DIR "${PROJECT_SOURCE_DIR}" BINARY_DIR "${host}"
    CONFIGURE_COMMAND ${native} -S "${PROJECT_SOURCE_DIR}" -B "${host}" -G "${CMAKE_GENERATOR}"
      "-DHALATION_HALIDE_DIR=${HALATION_HALIDE_DIR}" "-DHalide_ROOT=${Halide_ROOT}" --no-warn-unused-cli
      -DHALATION_BUILD_TOOLS=OFF -DHALATION_BUILD_TESTS=OFF -DHALATION_INSTALL=OFF
    BUILD_COMMAND ${native} --build "${host}" --target halation_generate_cpu
    BUILD_ALWAYS ON BUILD_BYPRODUCTS "${program}" INSTALL_COMMAND "" USES_TERMINAL_BUILD ON)
  add_dependencies(halation_generate_cpu halation_host_generator)
endif()
set_target_properties(halation_generate_cpu PROPERTIES IMPORTED_LOCATION "${program}")
