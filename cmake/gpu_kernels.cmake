# Compiles GPU kernels: the generator prints source, the vendor's compiler makes an image of a few kernels
# at a time, and a small C++ file embeds that image beside the kernels' table entries.
include_guard(GLOBAL)
include("${CMAKE_CURRENT_LIST_DIR}/compilers.cmake")

# A compiler run has a fixed cost of about a second, and a batch is rebuilt whole.
set(HALATION_GPU_BATCH 4 CACHE STRING "How many GPU kernels one run of the compiler builds")
option(HALATION_DUMP_IR "Write each GPU kernel's tile IR after every pass, and not only after the last" OFF)
mark_as_advanced(HALATION_GPU_BATCH HALATION_DUMP_IR)

# Sets `suffix` to that of a target's generated source.
function(_halation_source_suffix suffix target)
  set(${suffix} hip PARENT_SCOPE)
  if(target MATCHES "^sm_")
    set(${suffix} cu PARENT_SCOPE)
  endif()
endfunction()

# Has the generator write each kernel's source, table entry and tile IR.
function(_halation_generate_gpu_sources generator target folder)
  _halation_source_suffix(suffix ${target})
  foreach(kernel IN LISTS ARGN)
    get_property(arguments GLOBAL PROPERTY halation_arguments_${kernel})
    if(HALATION_DUMP_IR)
      list(APPEND arguments dump=1)
    endif()
    add_custom_command(OUTPUT "${folder}/${kernel}.${suffix}" "${folder}/${kernel}.entry" "${folder}/${kernel}.tile"
      COMMAND ${generator} ${arguments} "folder=${folder}"
      DEPENDS ${generator} COMMENT "Generating ${kernel}" VERBATIM)
  endforeach()
endfunction()

# `compile` is the compiler's command up to its input and output. General kernels add `general_flags` to it.
function(_halation_compile_gpu sources generator target folder compile general_flags)
  _halation_source_suffix(suffix ${target})
  cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/..")
  file(GLOB_RECURSE headers "${root}/runtime/gpu/device/*.h")
  foreach(header call.h format.h work_item.h sparse_keys.h gpu_launch.h gpu_code.h)
    list(APPEND headers "${root}/runtime/abi/${header}")
  endforeach()
  _halation_generate_gpu_sources(${generator} ${target} "${folder}" ${ARGN})
  set(waiting ${ARGN})
  set(images "")
  set(assembly "")
  set(table "")
  set(files "")
  while(waiting)
    list(SUBLIST waiting 0 ${HALATION_GPU_BATCH} batch)
    set(general "")
    foreach(kernel IN LISTS batch)
      get_property(arguments GLOBAL PROPERTY halation_arguments_${kernel})
      if(general_flags AND arguments MATCHES "options=[^;]*(general|any_format)")
        list(APPEND general ${kernel})
      endif()
    endforeach()
    set(flags "")
    if(general)
      set(batch ${general})
      set(flags ${general_flags})
    endif()
    list(REMOVE_ITEM waiting ${batch})
    list(GET batch 0 first)
    set(stem "${folder}/batch_${first}")
    set(includes "")
    set(entries "")
    set(generated "")
    foreach(kernel IN LISTS batch)
      string(APPEND includes "#include \"${kernel}.${suffix}\"\n")
      string(APPEND entries "#include \"${kernel}.entry\"\n")
      list(APPEND generated "${folder}/${kernel}.${suffix}")
      list(APPEND files "${folder}/${kernel}.entry")
    endforeach()
    file(CONFIGURE OUTPUT "${stem}.${suffix}" CONTENT "${includes}")
    list(JOIN batch ", " names)
    add_custom_command(OUTPUT "${stem}.image"
      COMMAND ${compile} ${flags} "-I${root}" "${stem}.${suffix}" -o "${stem}.image"
      DEPENDS "${stem}.${suffix}" ${generated} ${headers} COMMENT "Compiling ${names}" VERBATIM)
    list(APPEND images "${stem}.image")
    string(CONFIGURE [[
.balign 16
.globl halation_image_@first@
.hidden halation_image_@first@
halation_image_@first@: .incbin "@stem@.image"
]] embedding @ONLY)
    string(APPEND assembly "${embedding}")
    string(APPEND table "extern \"C\" const unsigned char halation_image_${first}[];\n"
      "#define HALATION_KERNEL_IMAGE(kernel) halation_image_${first}, nullptr\n"
      "${entries}#undef HALATION_KERNEL_IMAGE\n")
  endwhile()
  # Assembly, because ccache would not notice a change in a file that C++ embeds with .incbin. It suits any host.
  file(CONFIGURE OUTPUT "${folder}/images.s" CONTENT
    ".section .rodata\n${assembly}.section .note.GNU-stack, \"\", %progbits\n")
  set_source_files_properties("${folder}/images.s" PROPERTIES OBJECT_DEPENDS "${images}")
  file(CONFIGURE OUTPUT "${folder}/entries.cpp" CONTENT
    "#include \"runtime/abi/gpu_code.h\"\n#include \"runtime/abi/kernel_table.h\"\n${table}")
  set(${sources} ${files} "${folder}/images.s" "${folder}/entries.cpp" PARENT_SCOPE)
endfunction()

function(_halation_compile_cuda sources generator target folder)
  _halation_cuda_command(compile ${target})
  list(APPEND compile -std=c++17 -O3 -w)
  _halation_compile_gpu(files ${generator} ${target} "${folder}" "${compile}" "" ${ARGN})
  set(${sources} ${files} PARENT_SCOPE)
endfunction()

function(_halation_compile_amdgpu sources generator target folder)
  _halation_amdgpu_command(compile ${target})
  # Vectorizing pairs of floats, and hoisting constants out of the persistent loop, both cause spills.
  list(APPEND compile -std=c++17 -O3 -w -fno-slp-vectorize -mllvm -disable-machine-licm)
  set(general_flags "")
  if(target MATCHES "^gfx1")
    # WMMA's operands are large, and the scheduler would load more of them ahead than a general kernel has room for.
    set(general_flags -mllvm -enable-misched=0)
    # Scalars that do not fit lie in the lanes of vector registers. Newer compilers set aside 10 of those, which with
    # 32 lanes are too few.
    set(more_lanes -mllvm -amdgpu-num-vgprs-for-wwm-alloc=15)
    execute_process(COMMAND ${compile} ${more_lanes} -fsyntax-only /dev/null RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    if(NOT failed)
      list(APPEND compile ${more_lanes})
    endif()
  endif()
  _halation_compile_gpu(files ${generator} ${target} "${folder}" "${compile}" "${general_flags}" ${ARGN})
  set(${sources} ${files} PARENT_SCOPE)
endfunction()
