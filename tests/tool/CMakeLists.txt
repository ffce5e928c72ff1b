# Tests of the halation tool, of halation_bench and of the reference's number formats.
find_package(GTest REQUIRED)

add_executable(halation_tool_tests bench_test.cpp case_file_test.cpp fuzz_case_file.cpp reference_test.cpp tool_test.cpp)
target_link_libraries(halation_tool_tests PRIVATE
  halation_test_cases halation_tool_commands halation_workloads GTest::gtest_main)
target_compile_options(halation_tool_tests PRIVATE -O0)
add_dependencies(halation_tool_tests halation_tool halation_bench)
add_test(NAME tools COMMAND halation_tool_tests --gtest_brief=1)

# Not built by default, since it needs clang's libFuzzer. docs/testing.md says how to run it.
find_program(HALATION_FUZZ_CLANG clang++ DOC "A clang with libFuzzer, for halation_fuzz_case_file")
if(HALATION_FUZZ_CLANG)
  find_package(nlohmann_json REQUIRED)
  set(sources "${CMAKE_CURRENT_SOURCE_DIR}/fuzz_case_file.cpp"
    "${PROJECT_SOURCE_DIR}/bench/tool/case_call.cpp" "${PROJECT_SOURCE_DIR}/bench/tool/case_file.cpp")
  add_custom_target(halation_fuzz_case_file VERBATIM COMMAND_EXPAND_LISTS
    COMMAND "${HALATION_FUZZ_CLANG}" -std=c++17 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
      -I "${PROJECT_SOURCE_DIR}" -I "${PROJECT_SOURCE_DIR}/runtime/include"
      "-I$<JOIN:$<TARGET_PROPERTY:nlohmann_json::nlohmann_json,INTERFACE_INCLUDE_DIRECTORIES>,;-I>"
      ${sources} -o "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/halation_fuzz_case_file")
endif()
