add_library(halation_tool_commands STATIC case_call.cpp case_file.cpp commands.cpp)
target_link_libraries(halation_tool_commands PUBLIC halation_support PRIVATE nlohmann_json::nlohmann_json)

add_executable(halation_tool main.cpp)
set_target_properties(halation_tool PROPERTIES OUTPUT_NAME halation)
target_link_libraries(halation_tool PRIVATE halation_tool_commands CLI11::CLI11)

# Nothing here is hot, and these headers take twice as long with the optimizer.
set_source_files_properties(main.cpp case_file.cpp PROPERTIES COMPILE_OPTIONS -O0)
