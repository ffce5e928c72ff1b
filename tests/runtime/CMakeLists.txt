# One executable, which runs wherever it is copied. docs/testing.md describes it.
find_package(GTest REQUIRED)

add_library(halation_test_cases STATIC
  harness/buffers.cpp harness/call.cpp harness/case.cpp harness/kernel_formats.cpp harness/key_lists.cpp
  harness/operations.cpp harness/recipe.cpp)
target_link_libraries(halation_test_cases PUBLIC halation_reference halation_support)

file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(halation_runtime_tests harness/devices.cpp ${tests})
target_link_libraries(halation_runtime_tests PRIVATE halation_test_cases halation_gpu_api GTest::gtest_main)
# The tests only describe cases, and take three times as long to compile with the optimizer.
target_compile_options(halation_runtime_tests PRIVATE -O0)
target_precompile_headers(halation_runtime_tests PRIVATE <gtest/gtest.h>)

set(devices cuda hip)
foreach(target IN LISTS HALATION_TARGETS)
  if(NOT target MATCHES "^(sm_|gfx)")
    list(APPEND devices cpu_${target})
  elseif(TARGET halation_simulator)
    list(APPEND devices sim_${target})
  endif()
endforeach()
foreach(device IN LISTS devices)
  set(filter "*/${device}:*/${device}__*")
  # A sample of these falls back on another target for most calls, which that target's own run tests.
  if(HALATION_SAMPLE AND device MATCHES "^sim_(sm_86|sm_100|gfx1100)$")
    set(filter "*/${device}__*:Simulated*/${device}")
  endif()
  add_test(NAME runtime_${device} COMMAND halation_runtime_tests --gtest_brief=1 "--gtest_filter=${filter}")
  set_tests_properties(runtime_${device} PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  \\] 0 tests.\n. +SKIPPED")
endforeach()
add_test(NAME runtime COMMAND halation_runtime_tests "--gtest_filter=-*/*")
