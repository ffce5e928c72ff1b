cmake_minimum_required(VERSION 3.25)
project(HalationOnNeon LANGUAGES CXX)

cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../../..")
set(CMAKE_CXX_STANDARD 17)
set(HALATION_INSTALL ON CACHE BOOL "")
add_subdirectory("${root}" halation EXCLUDE_FROM_ALL)
add_subdirectory("${root}/tests/reference" reference)

file(GLOB harness CONFIGURE_DEPENDS "${root}/tests/runtime/harness/*.cpp")
set(tests append engine_calls kernels logits merge nan)
list(TRANSFORM tests REPLACE .+ "${root}/tests/runtime/\\0_test.cpp")
list(APPEND tests "${GTEST_SOURCES}/src/gtest-all.cc" "${GTEST_SOURCES}/src/gtest_main.cc")
# Their time goes to the harness and the kernels.
set_source_files_properties(${tests} PROPERTIES COMPILE_OPTIONS -O0)
add_executable(halation_neon_tests ${harness} ${tests} "${root}/bench/support/target.cpp")
target_include_directories(halation_neon_tests SYSTEM PRIVATE "${GTEST_SOURCES}" "${GTEST_SOURCES}/include")
target_link_libraries(halation_neon_tests PRIVATE halation_runtime halation_reference)
target_compile_definitions(halation_neon_tests PRIVATE HALATION_UNDER_QEMU)
add_dependencies(halation_neon_tests halation_shared)  # for the test of the package
# So that qemu needs no copy of the target's libraries.
target_link_options(halation_neon_tests PRIVATE -static)
