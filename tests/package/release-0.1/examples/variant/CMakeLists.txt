cmake_minimum_required(VERSION 3.25)
project(variant_example LANGUAGES CXX)
include(../common/support.cmake)

# Each target's bf16 prefill kernels for head dimension 128, with the variant compiled in.
set(COPIED_KERNELS "prefill[0-9]*_bf16_d(128|512)$" CACHE STRING "The built-in kernels to copy")
halation_add_kernels(document_kernels SOURCES documents.cpp
  KERNEL documents LIKE "${COPIED_KERNELS}" VARIANT documents)

add_executable(variant main.cpp)
target_link_libraries(variant PRIVATE document_kernels example_support)
