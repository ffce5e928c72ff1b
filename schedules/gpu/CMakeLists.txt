# What the generator programs of both GPU families share. Object libraries, because schedules register
# themselves. A program is halation_generators, these three, and a family's schedules.
cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")
file(GLOB_RECURSE backend CONFIGURE_DEPENDS "${root}/generators/backend/*.cpp")
add_library(halation_tile_backend OBJECT EXCLUDE_FROM_ALL ${backend})
add_library(halation_gpu_main OBJECT EXCLUDE_FROM_ALL "${root}/generators/gpu/main.cpp")
add_library(halation_gpu_schedules OBJECT EXCLUDE_FROM_ALL attention_stages.cpp merge_and_append.cpp
  sparse.cpp)
foreach(library halation_tile_backend halation_gpu_main halation_gpu_schedules)
  halation_use_halide(${library})
  target_include_directories(${library} PUBLIC "${root}/runtime/include")
endforeach()

# Adds halation_<family>_schedules from the given sources, and the program halation_generate_<family>.
function(_halation_gpu_generator family)
  add_library(halation_${family}_schedules OBJECT EXCLUDE_FROM_ALL ${ARGN})
  halation_use_halide(halation_${family}_schedules)
  add_executable(halation_generate_${family} EXCLUDE_FROM_ALL)
  target_link_libraries(halation_generate_${family} PRIVATE halation_generators halation_tile_backend
    halation_gpu_main halation_gpu_schedules halation_${family}_schedules)
endfunction()
