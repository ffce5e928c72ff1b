cmake_minimum_required(VERSION 3.25)
project(engine_example LANGUAGES CXX)
include(../common/support.cmake)

add_executable(engine main.cpp)
target_link_libraries(engine PRIVATE example_support)
