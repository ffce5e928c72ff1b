add_library(halation_reference STATIC accuracy.cpp append.cpp attention.cpp formats.cpp numbers.cpp selection.cpp)
target_link_libraries(halation_reference PUBLIC halation_runtime_headers)
# Tests spend most of their time here, in debug builds too.
target_compile_options(halation_reference PRIVATE -O3)
