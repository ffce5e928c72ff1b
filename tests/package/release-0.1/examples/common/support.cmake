# example_support: Halation, and the helpers of support.hpp. With a CUDA toolkit they can also use a card.
find_package(Halation 0.1 REQUIRED)
add_library(example_support INTERFACE)
target_include_directories(example_support INTERFACE "${CMAKE_CURRENT_LIST_DIR}")
target_compile_features(example_support INTERFACE cxx_std_17)
target_link_libraries(example_support INTERFACE halation::halation)

find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  target_compile_definitions(example_support INTERFACE EXAMPLE_HAS_CUDA)
  target_link_libraries(example_support INTERFACE CUDA::cudart_static)
endif()
