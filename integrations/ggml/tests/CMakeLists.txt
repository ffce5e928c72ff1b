find_package(GTest REQUIRED)
find_ggml_library(ggml_registry ggml)

add_executable(ggml_backend_test backend_test.cpp)
add_dependencies(ggml_backend_test ggml-halation)
target_compile_options(ggml_backend_test PRIVATE -Wall -Wextra)
target_compile_definitions(ggml_backend_test PRIVATE HALATION_BACKEND="$<TARGET_FILE:ggml-halation>")
target_link_libraries(ggml_backend_test PRIVATE ggml_base "${ggml_registry}" GTest::gtest_main)
add_test(NAME ggml_backend COMMAND ggml_backend_test)
