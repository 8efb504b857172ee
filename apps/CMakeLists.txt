find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS command/*.cpp)
add_library(tenon_command STATIC ${sources})
target_include_directories(tenon_command PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tenon_command PUBLIC tenon_builder
                                    PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(command/process.cpp PROPERTIES COMPILE_DEFINITIONS
                                                           TENON_VERSION="${PROJECT_VERSION}")
# These two run once, and their headers take long to optimize.
set_source_files_properties(command/command_line.cpp command/json.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(tenon tenon.cpp)
target_link_libraries(tenon PRIVATE tenon_command)

file(GLOB sources CONFIGURE_DEPENDS exec/*.cpp)
add_executable(tenon-exec ${sources})
target_link_libraries(tenon-exec PRIVATE tenon_command)
