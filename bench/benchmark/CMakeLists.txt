find_package(benchmark REQUIRED HINTS "${PROJECT_SOURCE_DIR}/.deps/benchmark")

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../workloads.txt)
file(READ ../workloads.txt workloads)
file(CONFIGURE OUTPUT workload_list.cpp @ONLY CONTENT [[
// Generated from bench/workloads.txt.
#include "bench/benchmark/workload.h"

const char *halation::benchmarks::workload_list() { return R"list(@workloads@)list"; }
]])

add_library(halation_workloads STATIC workload.cpp "${CMAKE_CURRENT_BINARY_DIR}/workload_list.cpp")
target_link_libraries(halation_workloads PUBLIC halation_runtime_headers)

add_library(halation_measuring STATIC arena.cpp problem.cpp session.cpp sparsity.cpp stopwatch.cpp)
target_link_libraries(halation_measuring PUBLIC halation_ceilings halation_reference halation_support halation_workloads)

add_executable(halation_bench main.cpp restart.cpp table.cpp)
target_link_libraries(halation_bench PRIVATE halation_measuring benchmark::benchmark CLI11::CLI11)
# Nothing here is hot, and CLI11 and <regex> take twice as long with the optimizer.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

# With only a distribution's shared Google Benchmark, it is the folder that can be copied to another machine.
get_target_property(linkage benchmark::benchmark TYPE)
if(linkage STREQUAL "SHARED_LIBRARY")
  set_property(TARGET halation_bench APPEND PROPERTY BUILD_RPATH "$ORIGIN")
  add_custom_command(TARGET halation_bench POST_BUILD VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_FILE:benchmark::benchmark>
      $<TARGET_FILE_DIR:halation_bench>/$<TARGET_SONAME_FILE_NAME:benchmark::benchmark>)
endif()
