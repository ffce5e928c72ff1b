# The tile back end alone: none of these pipelines is attention.
find_package(GTest REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(halation_backend_tests ${sources})
halation_use_halide(halation_backend_tests)
# The tests compile kernels as they run, and those find the simulator's instructions in this program.
set_target_properties(halation_backend_tests PROPERTIES ENABLE_EXPORTS ON)
target_link_libraries(halation_backend_tests PRIVATE halation_tile_backend
  "$<LINK_LIBRARY:WHOLE_ARCHIVE,halation_simulated_machine>" GTest::gmock_main ${CMAKE_DL_LIBS})
set_source_files_properties(harness/batch.cpp PROPERTIES COMPILE_DEFINITIONS
  "HALATION_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";HALATION_HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\"")

set(compilers "")
if(HALATION_TARGETS MATCHES "sm_")
  list(APPEND compilers "HALATION_NVCC=\"${HALATION_NVCC}\"")
endif()
if(gfx942 IN_LIST HALATION_TARGETS)
  _halation_amdgpu_command(command gfx942)
  list(JOIN command "' '" command)
  list(APPEND compilers "HALATION_GFX942_COMMAND=\"'${command}'\"")
endif()
set_source_files_properties(pipelines_test.cpp PROPERTIES COMPILE_DEFINITIONS "${compilers}")

add_test(NAME backend COMMAND halation_backend_tests --gtest_filter=-RandomPipelines.*)
add_test(NAME backend_random COMMAND halation_backend_tests --gtest_filter=RandomPipelines.*)
