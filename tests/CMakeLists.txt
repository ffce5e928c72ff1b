# bench/ has already added reference/, which it uses too.
add_subdirectory(simulator)
add_subdirectory(drivers)
add_subdirectory(algorithm)
add_subdirectory(cpu)
add_subdirectory(neon)
add_subdirectory(runtime)
add_subdirectory(tool)
# These run in the simulator, which sanitizers cannot follow.
if(NOT HALATION_SANITIZE)
  add_subdirectory(backend)
endif()
add_subdirectory(variants)
