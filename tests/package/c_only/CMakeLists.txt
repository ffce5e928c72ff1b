# A project that has no C++ of its own.
cmake_minimum_required(VERSION 3.16)
project(c_only LANGUAGES C)
find_package(Halation REQUIRED)
add_executable(dlpack dlpack.c)
set_target_properties(dlpack PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(dlpack PRIVATE halation::halation)
