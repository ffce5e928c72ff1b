# bench/ has already added reference/, which it uses too.
add_subdirectory(simulator)
add_subdirectory(drivers)
add_subdirectory(algorithm)
add_subdirectory(cpu)
add_subdirectory(neon)
add_subdirectory(runtime)
add_subdirectory(tool)
add_subdirectory(backend)
