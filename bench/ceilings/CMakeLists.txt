set(source "${CMAKE_CURRENT_SOURCE_DIR}/gpu_kernels.cu")
set(images "")
set(embedded "")
set(lookups "")
foreach(target IN LISTS HALATION_TARGETS)
  if(target MATCHES "^sm_(.*)")
    find_program(HALATION_NVCC nvcc HINTS /usr/local/cuda/bin REQUIRED)
    set(compile "${HALATION_NVCC}" -fatbin -std=c++17
      "-gencode=arch=compute_${CMAKE_MATCH_1},code=[${target},compute_${CMAKE_MATCH_1}]")
  elseif(target MATCHES "^gfx")
    find_program(HALATION_AMDGPU_CLANG clang++-22 REQUIRED)
    set(compile "${HALATION_AMDGPU_CLANG}" -x hip -O3 -std=c++17 --offload-arch=${target} -mcode-object-version=5
      --cuda-device-only --no-gpu-bundle-output -nogpulib -nogpuinc)
  else()
    continue()
  endif()
  set(image "${CMAKE_CURRENT_BINARY_DIR}/${target}.bin")
  add_custom_command(OUTPUT "${image}" VERBATIM
    COMMAND ${compile} -I "${PROJECT_SOURCE_DIR}" "${source}" -o "${image}"
    DEPENDS gpu_kernels.cu gpu_kernels.h
    COMMENT "Compiling the ceilings for ${target}")
  list(APPEND images "${image}")
  string(APPEND embedded "EMBED(ceilings_${target}, \"${image}\");\n")
  string(APPEND lookups "    if (architecture == \"${target}\") return ceilings_${target};\n")
endforeach()

set(table "${CMAKE_CURRENT_BINARY_DIR}/gpu_images.cpp")
file(CONFIGURE OUTPUT "${table}" @ONLY CONTENT [[
// Generated: the compiled forms of gpu_kernels.cu.
#include "bench/ceilings/ceilings.h"

#define EMBED(name, path)                                                                      \
    asm(".pushsection .rodata\n.balign 64\n" #name ": .incbin \"" path "\"\n.popsection"); \
    extern "C" __attribute__((visibility("hidden"))) const unsigned char name[]

@embedded@
const unsigned char *halation::ceilings::gpu_image(const std::string &architecture) {
    static_cast<void>(architecture);
@lookups@    return nullptr;
}
]])
set_source_files_properties("${table}" PROPERTIES OBJECT_DEPENDS "${images}")

add_library(halation_ceilings STATIC cpu.cpp gpu.cpp "${table}")
set_target_properties(halation_ceilings PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_compile_options(halation_ceilings PRIVATE -O2)
target_link_libraries(halation_ceilings PUBLIC halation_gpu_api Threads::Threads)

# For bench/peers.
add_library(halation_ceilings_module MODULE exports.cpp)
set_target_properties(halation_ceilings_module PROPERTIES
  OUTPUT_NAME halation_ceilings CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
target_link_libraries(halation_ceilings_module PRIVATE halation_ceilings)
