# The tile back end alone: none of these pipelines is attention, and no GPU compiler is needed.
add_library(halation_backend_examples OBJECT examples.cpp)
add_executable(halation_print_examples print_examples.cpp)
add_executable(halation_backend_tests examples_test.cpp passes_test.cpp)
foreach(target halation_backend_examples halation_print_examples halation_backend_tests)
  halation_use_halide(${target})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/runtime/include")
endforeach()
target_link_libraries(halation_print_examples PRIVATE halation_backend_examples halation_tile_backend)

foreach(architecture sm_80 sm_90a gfx90a gfx942 gfx950 gfx1100)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/examples_${architecture}.cpp")
  add_custom_command(OUTPUT "${source}" COMMAND halation_print_examples ${architecture} "${source}"
    DEPENDS halation_print_examples VERBATIM)
  add_library(halation_examples_${architecture} STATIC "${source}")
  halation_compile_as_simulated(halation_examples_${architecture} ${architecture})
  target_link_libraries(halation_backend_tests PRIVATE halation_examples_${architecture})
endforeach()

find_package(GTest REQUIRED)
target_link_libraries(halation_backend_tests PRIVATE halation_backend_examples halation_tile_backend
  halation_simulated_machine GTest::gmock_main)
add_test(NAME backend COMMAND halation_backend_tests)
