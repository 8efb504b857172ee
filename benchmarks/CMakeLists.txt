add_executable(serving serving.cpp)
target_link_libraries(serving PRIVATE tenon_builder ${CMAKE_DL_LIBS})
add_executable(c_call c_call.cpp)
target_link_libraries(c_call PRIVATE tenon_runtime)
set_target_properties(serving c_call PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                ${PROJECT_BINARY_DIR}/tests)
