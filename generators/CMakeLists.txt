# Halide.h takes seconds to parse, so everything that includes it shares one precompiled header.
# An object library, because generators register themselves and nothing refers to them.
file(GLOB_RECURSE algorithm CONFIGURE_DEPENDS algorithm/*.cpp)
add_library(halation_generators OBJECT ${algorithm} command_line.cpp generators.cpp kernel_generator.cpp
  parameters.cpp)
target_include_directories(halation_generators PUBLIC "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/runtime/include")
target_link_libraries(halation_generators PUBLIC halation_halide)
target_precompile_headers(halation_generators PRIVATE <Halide.h>)
# Generators spend their time inside libHalide; optimizing them would only slow the build.
target_compile_options(halation_generators PUBLIC -O0 -g0)

# Lets `target` include Halide.h at no cost.
function(halation_use_halide target)
  target_link_libraries(${target} PRIVATE halation_generators)
  target_precompile_headers(${target} REUSE_FROM halation_generators)
  target_compile_options(${target} PRIVATE -fPIC)
endfunction()
