# Libraries of TensorRT plugins, which know nothing of Tenon: libtrt10_NAME.so and libtrt11_NAME.so.
if(NOT TARGET tenon_trt_bridge OR NOT CMAKE_CUDA_COMPILER)
  return()
endif()
find_package(CUDAToolkit REQUIRED QUIET)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)
add_library(trt_kernels OBJECT kernels.cu)
add_custom_target(tensorrt_plugins)

function(tensorrt_plugin major name)
  tenon_plugin(trt${major}_${name} ${libraries} ${ARGN})
  target_link_libraries(trt${major}_${name} PRIVATE tensorrt${major}_headers CUDA::cudart_static)
  add_dependencies(tensorrt_plugins trt${major}_${name})
endfunction()

# Makes `target` name libnvinfer.so.VERSION, which is then nowhere to be found.
function(link_absent_tensorrt target version)
  add_library(${target}_nvinfer SHARED absent_tensorrt.cpp)
  set_target_properties(${target}_nvinfer PROPERTIES OUTPUT_NAME nvinfer SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${target}_nvinfer)
  target_link_libraries(${target} PRIVATE ${target}_nvinfer)
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON)
endfunction()

foreach(major 10 11)
  if(NOT TARGET tensorrt${major}_headers)
    continue()
  endif()
  add_library(trt${major}_macros OBJECT registered.cpp)
  target_link_libraries(trt${major}_macros PRIVATE tensorrt${major}_headers)
  foreach(name registered linked too_old)
    tensorrt_plugin(${major} ${name} $<TARGET_OBJECTS:trt${major}_macros>
                    $<TARGET_OBJECTS:trt_kernels>)
  endforeach()
  link_absent_tensorrt(trt${major}_linked ${major})
  link_absent_tensorrt(trt${major}_too_old 8)
  foreach(name listed kinds older mistakes unregistered)
    tensorrt_plugin(${major} ${name} ${name}.cpp $<TARGET_OBJECTS:trt_kernels>)
  endforeach()
  tensorrt_plugin(${major} cublas cublas.cpp)
  target_link_libraries(trt${major}_cublas PRIVATE CUDA::cublas)

  # A bridge that lacks the other version.
  get_target_property(sources tenon_trt_bridge SOURCES)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/bridges/tensorrt/)
  tensorrt_plugin(${major} bridge ${sources})
  target_include_directories(trt${major}_bridge PRIVATE ${PROJECT_SOURCE_DIR}/bridges)
  target_compile_definitions(trt${major}_bridge PRIVATE TENON_TENSORRT_${major})
  target_link_libraries(trt${major}_bridge PRIVATE tenon_trt${major})

  # The other way: Tenon's plugins as such a library.
  tenon_plugin(trt${major}_exported ${libraries} exported.cu)
  target_compile_definitions(trt${major}_exported PRIVATE
                             TENON_TRT_GUEST="libtenon_trt${major}_guest.so")
  set_target_properties(trt${major}_exported PROPERTIES BUILD_RPATH "$ORIGIN/../../lib")
  add_dependencies(tensorrt_plugins trt${major}_exported tenon_trt${major}_guest)
endforeach()
