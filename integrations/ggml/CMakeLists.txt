# Halation as a ggml back end, which llama.cpp loads at run time. docs/llama-cpp.md is the manual.
cmake_minimum_required(VERSION 3.25)
project(HalationGgml LANGUAGES C CXX ASM)

set(LLAMA_SOURCE_DIR "" CACHE PATH "The sources of llama.cpp, or of ggml alone")
set(LLAMA_BUILD_DIR "" CACHE PATH "Where those were built or installed; by default their folder build")
option(HALATION_GGML_TESTS "Build the tests of the back end" OFF)

# A back end needs ggml's private headers, which are not installed.
find_path(ggml_sources src/ggml-backend-impl.h PATHS "${LLAMA_SOURCE_DIR}" PATH_SUFFIXES ggml
  NO_DEFAULT_PATH NO_CACHE)
if(NOT ggml_sources)
  message(FATAL_ERROR "LLAMA_SOURCE_DIR is '${LLAMA_SOURCE_DIR}'; it must hold the sources of llama.cpp or of ggml.")
endif()
if(NOT LLAMA_BUILD_DIR)
  set(LLAMA_BUILD_DIR "${LLAMA_SOURCE_DIR}/build")
endif()
function(find_ggml_library variable name)
  find_library(found lib${name}.so PATHS "${LLAMA_BUILD_DIR}" PATH_SUFFIXES bin lib lib64 src NO_DEFAULT_PATH NO_CACHE)
  if(NOT found)
    message(FATAL_ERROR "${LLAMA_BUILD_DIR} has no lib${name}.so. Build llama.cpp first, with shared libraries, "
      "and name its folder in LLAMA_BUILD_DIR.")
  endif()
  set(${variable} "${found}" PARENT_SCOPE)
endfunction()
find_ggml_library(ggml_base ggml-base)
add_library(ggml_base INTERFACE)
target_include_directories(ggml_base SYSTEM INTERFACE "${ggml_sources}/include" "${ggml_sources}/src")
target_link_libraries(ggml_base INTERFACE "${ggml_base}")

set(HALATION_TARGETS native_cpu CACHE STRING "The kernel targets to build")
include(../provide_halation.cmake)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# For each target and type: a narrow tile, and a tall one, which with `_fp8` takes every other format.
halation_add_kernels(ggml_alibi_kernels SOURCES alibi.cpp KERNEL ggml_alibi VARIANT ggml_alibi
  LIKE "^((x86_64|avx2|avx512|neon)_decode4|(x86_64_prefill8|avx2_prefill16|neon_prefill16|avx512_prefill32)(_fp8)?)_[bf0-9]+_d512$")

halation_add_module(ggml-halation backend.cpp flash_attn_ext.cpp unified_cache.cpp)
target_link_libraries(ggml-halation PRIVATE ggml_alibi_kernels ggml_base OpenMP::OpenMP_CXX)
file(STRINGS "${ggml_sources}/include/ggml.h" has_fp8 REGEX "GGML_TYPE_F8_E4M3 *=")
if(has_fp8)
  target_compile_definitions(ggml-halation PRIVATE HALATION_GGML_HAS_FP8)
endif()

if(HALATION_GGML_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
