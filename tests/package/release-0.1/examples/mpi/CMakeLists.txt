cmake_minimum_required(VERSION 3.25)
project(mpi_example LANGUAGES CXX)
include(../common/support.cmake)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED)

add_executable(mpi main.cpp)
target_link_libraries(mpi PRIVATE example_support MPI::MPI_CXX)
