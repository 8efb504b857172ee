add_executable(serving serving.cpp)
set_target_properties(serving PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(serving PRIVATE tenon_builder ${CMAKE_DL_LIBS})

if(CMAKE_CUDA_COMPILER)
  add_executable(launch_chain EXCLUDE_FROM_ALL launch_chain.cu)
  set_target_properties(launch_chain PROPERTIES CUDA_ARCHITECTURES 90
                                                RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
