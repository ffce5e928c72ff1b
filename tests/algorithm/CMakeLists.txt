# The algorithm, the generators and the CPU back end, run through Halide's JIT.
find_package(GTest REQUIRED)

add_executable(halation_algorithm_tests cpu_backend_test.cpp fp8_test.cpp generators_test.cpp
  key_bounds_test.cpp softmax_test.cpp)
halation_use_halide(halation_algorithm_tests)
target_link_libraries(halation_algorithm_tests PRIVATE halation_cpu_backend halation_cpu_schedules
  halation_reference GTest::gtest_main)
target_compile_options(halation_algorithm_tests PRIVATE -O0 -g0)
add_test(NAME algorithm COMMAND halation_algorithm_tests --gtest_brief=1)
