cmake_minimum_required(VERSION 3.25)
project(link_example LANGUAGES C CXX)

set(HALATION_GIT_URL "" CACHE STRING "Build Halation from this repository, in place of an installed package")
if(HALATION_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Halation GIT_REPOSITORY "${HALATION_GIT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(Halation)
else()
  find_package(Halation 0.1 REQUIRED)
endif()

add_executable(decode_c decode.c)
set_target_properties(decode_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(decode_c PRIVATE halation::halation)

add_executable(decode_cpp decode.cpp)
target_compile_features(decode_cpp PRIVATE cxx_std_17)
target_link_libraries(decode_cpp PRIVATE halation::shared)
