cmake_minimum_required(VERSION 3.25)
project(sparse_example LANGUAGES CXX)
include(../common/support.cmake)

foreach(model deepseek_v32 deepseek_v4)
  add_executable(${model} ${model}.cpp)
  target_link_libraries(${model} PRIVATE example_support)
endforeach()
