add_executable(serving serving.cpp)
target_link_libraries(serving PRIVATE tenon_builder ${CMAKE_DL_LIBS})
add_executable(c_call c_call.cpp)
target_link_libraries(c_call PRIVATE tenon_runtime)
set_target_properties(serving c_call PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                ${PROJECT_BINARY_DIR}/tests)

if(CMAKE_CUDA_COMPILER)
  add_executable(launch_chain EXCLUDE_FROM_ALL launch_chain.cu)
  set_target_properties(launch_chain PROPERTIES CUDA_ARCHITECTURES 90
                                                RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
