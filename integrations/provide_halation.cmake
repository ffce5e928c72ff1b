# Gives an integration halation::halation: an installed one if Halation_ROOT names it, and else this tree's.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(Halation_ROOT)
  find_package(Halation 0.2 REQUIRED PATHS "${Halation_ROOT}" NO_DEFAULT_PATH)
else()
  add_subdirectory("${CMAKE_CURRENT_LIST_DIR}/.." halation EXCLUDE_FROM_ALL)
endif()

# Adds a library that an engine loads at run time. It holds Halation, and exports none of its symbols.
function(halation_add_module name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE halation::halation)
  target_compile_options(${name} PRIVATE -Wall -Wextra)
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()
