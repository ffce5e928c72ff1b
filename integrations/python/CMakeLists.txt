# The Python package's operators. pip runs this, through the pyproject.toml at the repository's root.
cmake_minimum_required(VERSION 3.25)
project(HalationPython LANGUAGES C CXX ASM)

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND "${Python_EXECUTABLE}" -c
  "import importlib.util; print(importlib.util.find_spec('torch').submodule_search_locations[0], end='')"
  OUTPUT_VARIABLE torch_folder ERROR_QUIET)
if(NOT EXISTS "${torch_folder}/include/torch/csrc/stable/c/shim.h")
  message(FATAL_ERROR "${Python_EXECUTABLE} has no PyTorch 2.10 or later, whose headers the operators need.")
endif()

include(../provide_halation.cmake)

halation_add_module(halation_operators operators/operators.cpp operators/call.cpp)
target_include_directories(halation_operators SYSTEM PRIVATE "${torch_folder}/include")
# Whatever release gave the headers, the library uses only what PyTorch 2.10 promised to keep.
target_compile_definitions(halation_operators PRIVATE TORCH_TARGET_VERSION=0x020a000000000000)
target_link_libraries(halation_operators PRIVATE "${torch_folder}/lib/libtorch_cpu.so" ${CMAKE_DL_LIBS})
target_link_options(halation_operators PRIVATE LINKER:--allow-shlib-undefined)
install(TARGETS halation_operators LIBRARY DESTINATION halation COMPONENT python)
