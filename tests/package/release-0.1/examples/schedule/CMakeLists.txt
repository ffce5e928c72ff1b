cmake_minimum_required(VERSION 3.25)
project(schedule_example LANGUAGES CXX)
include(../common/support.cmake)

add_executable(schedule main.cpp)
target_link_libraries(schedule PRIVATE example_support)

set(CPU_PARAMETERS rows=16 keys=32 CACHE STRING "The parameters of cpu_schedule.cpp")
set(CPU_TARGETS x86_64 avx2 avx512 neon CACHE STRING "Its targets; those that Halation lacks are left out")
halation_add_kernels(my_cpu_kernels SOURCES cpu_schedule.cpp
  KERNEL mine GENERATOR flash_attention TARGETS ${CPU_TARGETS} TYPES bf16 DIMS 128
    SCHEDULE simple_cpu PARAMETERS ${CPU_PARAMETERS})
target_link_libraries(schedule PRIVATE my_cpu_kernels)

if(sm_80 IN_LIST Halation_TARGETS)
  set(GPU_PARAMETERS rows=64 keys=32 CACHE STRING "The parameters of gpu_schedule.cpp")
  halation_add_kernels(my_gpu_kernels SOURCES gpu_schedule.cpp
    KERNEL mine GENERATOR flash_attention TARGETS sm_80 TYPES bf16 DIMS 128
      SCHEDULE simple_cuda PARAMETERS ${GPU_PARAMETERS})
  target_link_libraries(schedule PRIVATE my_gpu_kernels)
endif()
