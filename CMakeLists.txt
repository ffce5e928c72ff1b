cmake_minimum_required(VERSION 3.25)
project(Halation VERSION 0.1.0 LANGUAGES C CXX ASM)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

set(HALATION_TARGETS "" CACHE STRING "The kernel targets to build")
set(HALATION_TYPES "bf16;f16;f32" CACHE STRING "The types of Q to build kernels for")
set(HALATION_DIMS "all" CACHE STRING "The head dimensions to build kernels for")
set(HALATION_ONLY "" CACHE STRING "For kernel work: build only the kernels whose names match this regex")

include(cmake/halide.cmake)
include(cmake/kernels.cmake)

add_subdirectory(generators)
add_subdirectory(schedules)
