# The linking example, built by FetchContent, beside a kernel of this project's own.
cmake_minimum_required(VERSION 3.25)
project(fetching LANGUAGES C CXX)
add_subdirectory(../../../docs/examples/link link)

halation_add_kernels(own KERNEL own GENERATOR paged_attention TARGETS x86_64 neon TYPES f32 DIMS 512
  SCHEDULE cpu_decode PARAMETERS rows=1 keys=16)
add_executable(choices choices.cpp)
target_compile_features(choices PRIVATE cxx_std_17)
target_link_libraries(choices PRIVATE halation::shared own)
