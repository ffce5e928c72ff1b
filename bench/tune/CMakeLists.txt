# The two halves of ./dev tune. Only that command and the tests build them.
set(folder "${PROJECT_BINARY_DIR}/tuning")

add_library(halation_tuning STATIC profile.cpp text_file.cpp)
target_link_libraries(halation_tuning PUBLIC halation_measuring CLI11::CLI11)
add_library(halation_tune_main OBJECT main.cpp)
target_link_libraries(halation_tune_main PUBLIC halation_tuning)
add_executable(halation_tune_plan plan.cpp)
target_link_libraries(halation_tune_plan PRIVATE halation_tuning)
# Nothing here is hot, and CLI11 takes twice as long with the optimizer.
set_source_files_properties(main.cpp plan.cpp profile.cpp text_file.cpp PROPERTIES COMPILE_OPTIONS -O0)

get_property(built GLOBAL PROPERTY halation_built_kernels)
set(lines "")
foreach(kernel IN LISTS built)
  get_property(arguments GLOBAL PROPERTY halation_arguments_${kernel})
  list(JOIN arguments " " line)
  string(APPEND lines "${line}\n")
endforeach()
file(CONFIGURE OUTPUT kernel_arguments.txt CONTENT "${lines}" @ONLY)
set(best_first "")
foreach(target IN LISTS HALATION_KNOWN_TARGETS)
  if(target IN_LIST HALATION_TARGETS)
    string(PREPEND best_first "${target} ")
  endif()
endforeach()
target_compile_definitions(halation_tune_plan PRIVATE HALATION_TARGETS_BEST_FIRST="${best_first}"
  HALATION_KERNEL_ARGUMENTS="${CMAKE_CURRENT_BINARY_DIR}/kernel_arguments.txt"
  HALATION_TUNING_SPACES="${PROJECT_SOURCE_DIR}/schedules/tuning.txt" HALATION_TUNING_FOLDER="${folder}")

# Adds the program `name`, which times the rules that follow on the shapes in the text `shapes`.
function(halation_add_tuner name shapes)
  set(here "${CMAKE_CURRENT_BINARY_DIR}/${name}.kernels")
  file(CONFIGURE OUTPUT "${here}/shapes.cpp" @ONLY CONTENT
    "namespace halation::tuning {\nconst char *planned_shapes() { return R\"list(@shapes@)list\"; }\n}\n")
  add_executable(${name} "${here}/shapes.cpp")
  # The program's own tuned_kernels() stands in for the library's, so it is timed against the defaults.
  _halation_add_tuned_kernels(${name} "${here}" false ${ARGN})
  target_link_libraries(${name} PRIVATE halation_tune_main)
endfunction()

# ./dev tune configures twice: before it builds the candidates, and after, when only those that the
# schedules could honour exist.
if(EXISTS "${folder}/candidates.profile")
  _halation_read_profile(rules "${folder}/candidates.profile")
  add_custom_target(halation_candidates)
  set(honoured "")
  foreach(rule IN LISTS rules)
    _halation_tuned_library(kernel ${rule} "${folder}")
    add_dependencies(halation_candidates halation_${kernel})
    if(EXISTS "${CMAKE_ARCHIVE_OUTPUT_DIRECTORY}/libhalation_${kernel}.a")
      list(APPEND honoured ${rule})
    endif()
  endforeach()
  file(READ "${folder}/shapes.txt" shapes)
  halation_add_tuner(halation_tune "${shapes}" ${honoured})
endif()
