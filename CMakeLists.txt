cmake_minimum_required(VERSION 3.25)
project(Halation VERSION 0.1.0 DESCRIPTION "Attention kernels for LLM inference" LANGUAGES C CXX ASM)

set(HALATION_TARGETS native CACHE STRING
  "The kernel targets to build: native (what this machine runs), all (what it has a compiler for), or a list")
set(HALATION_TYPES "bf16;f16;f32" CACHE STRING "The types of Q to build kernels for")
set(HALATION_DIMS all CACHE STRING "The head dimensions to build GPU kernels for: all, or a list like 128;512+64")
set(HALATION_ONLY "" CACHE STRING "For kernel work: build only the kernels whose names match this regex")
set(HALATION_SANITIZE "" CACHE STRING "Sanitizers for the runtime and its tests, such as address,undefined")
option(HALATION_BUILD_TOOLS "Build the halation tool and halation_bench" ${PROJECT_IS_TOP_LEVEL})
option(HALATION_BUILD_TESTS "Build the tests and the simulator, and the tools that they test" ${PROJECT_IS_TOP_LEVEL})

include(GNUInstallDirs)
include(cmake/compiling.cmake)
include(cmake/halide.cmake)
include(cmake/kernels.cmake)
include(cmake/targets.cmake)

add_subdirectory(generators)
add_subdirectory(schedules)

# Generators stay without sanitizers: they spend their time in libHalide, which has none.
if(HALATION_SANITIZE)
  add_compile_options(-fsanitize=${HALATION_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HALATION_SANITIZE})
endif()
add_subdirectory(runtime)

if(HALATION_BUILD_TESTS)
  enable_testing()
endif()
if((HALATION_BUILD_TOOLS OR HALATION_BUILD_TESTS) AND EXISTS "${PROJECT_SOURCE_DIR}/bench/CMakeLists.txt")
  add_subdirectory(bench)
endif()
if(HALATION_BUILD_TESTS AND EXISTS "${PROJECT_SOURCE_DIR}/tests/CMakeLists.txt")
  add_subdirectory(tests)
endif()
