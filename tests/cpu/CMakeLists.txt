# The CPU launcher's own parts. What it computes is tested in tests/runtime.
find_package(GTest REQUIRED)

add_executable(halation_cpu_tests look_ahead_test.cpp machine_test.cpp plan_test.cpp pool_test.cpp)
target_link_libraries(halation_cpu_tests PRIVATE halation_runtime GTest::gtest_main)
target_compile_options(halation_cpu_tests PRIVATE -O0)
add_test(NAME cpu_launcher COMMAND halation_cpu_tests --gtest_brief=1)

find_package(OpenMP REQUIRED COMPONENTS CXX)
add_executable(halation_affinity_tests affinity_test.cpp)
target_link_libraries(halation_affinity_tests PRIVATE halation_runtime ${OpenMP_CXX_LIBRARIES} GTest::gtest_main)
add_test(NAME affinity COMMAND halation_affinity_tests)
add_test(NAME affinity_under_openmp COMMAND halation_affinity_tests --gtest_filter=OpenMp.*)
set_tests_properties(affinity_under_openmp PROPERTIES ENVIRONMENT OMP_PROC_BIND=true)
