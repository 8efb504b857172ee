# Hosts TensorRT's plugin libraries, and lets TensorRT load Tenon's. It needs the headers of
# TensorRT 10, 11 or both, and none of its code.
if(NOT TENON_TENSORRT_INCLUDE_DIRS)
  set(TENON_TENSORRT_INCLUDE_DIRS "$ENV{TENON_TENSORRT_INCLUDE_DIRS}" CACHE STRING
      "Folders that hold NvInferRuntime.h, one per major version" FORCE)
endif()
string(REPLACE ":" ";" folders "${TENON_TENSORRT_INCLUDE_DIRS}")
if(NOT folders)
  find_path(TENSORRT_INCLUDE_DIR NvInferRuntime.h PATHS /usr/include /usr/include/x86_64-linux-gnu)
  if(NOT TENSORRT_INCLUDE_DIR OR NOT TARGET tenon_cuda)
    message(STATUS "TensorRT's headers or CUDA's were not found, so its plugins will not load")
    return()
  endif()
  set(folders ${TENSORRT_INCLUDE_DIR})
endif()
find_package(CUDAToolkit REQUIRED QUIET)

set(majors)
foreach(folder ${folders})
  if(NOT EXISTS ${folder}/NvInferRuntime.h OR NOT EXISTS ${folder}/NvInferVersion.h)
    message(FATAL_ERROR "${folder} lacks TensorRT's headers: correct TENON_TENSORRT_INCLUDE_DIRS")
  endif()
  file(STRINGS ${folder}/NvInferVersion.h major
       REGEX "^#define (NV_TENSORRT_MAJOR|TRT_MAJOR_ENTERPRISE) +[0-9]+" LIMIT_COUNT 1)
  string(REGEX MATCH "[0-9]+" major "${major}")
  if(NOT major MATCHES "^1[01]$" OR major IN_LIST majors)
    set(problem "${folder} has TensorRT ${major}, and the bridge takes one folder each of 10 and 11")
    if(TENON_TENSORRT_INCLUDE_DIRS)
      message(FATAL_ERROR "${problem}")
    endif()
    message(STATUS "${problem}")
    return()
  endif()
  list(APPEND majors ${major})
  add_library(tensorrt${major}_headers INTERFACE IMPORTED GLOBAL)
  target_include_directories(tensorrt${major}_headers INTERFACE ${folder}
                             ${CUDAToolkit_INCLUDE_DIRS})
  # All of IPluginV2 is deprecated.
  target_compile_options(tensorrt${major}_headers INTERFACE -Wno-deprecated-declarations)
endforeach()

tenon_plugin(tenon_trt_bridge ${PROJECT_BINARY_DIR}/lib
             exports.cpp libraries.cpp logger.cpp operators.cpp)
target_link_libraries(tenon_trt_bridge PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
tenon_exports(tenon_trt_bridge tenon_bridge getPluginRegistry getBuilderPluginRegistry getLogger
              getInferLib*)

foreach(major ${majors})
  # The two versions' classes differ, so each gets a namespace of its own.
  add_library(tenon_trt${major} OBJECT host/expressions.cpp host/fields.cpp host/node.cpp
              host/plugin_v2.cpp host/plugin_v3.cpp host/registry.cpp host/tensors.cpp)
  set_target_properties(tenon_trt${major} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_compile_definitions(tenon_trt${major} PRIVATE nvinfer1=nvinfer1_${major})
  target_include_directories(tenon_trt${major} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(tenon_trt${major} PRIVATE tensorrt${major}_headers)
  target_link_libraries(tenon_trt_bridge PRIVATE tenon_trt${major})
  target_compile_definitions(tenon_trt_bridge PRIVATE TENON_TENSORRT_${major})

  # The other way: runs Tenon's plugins inside TensorRT.
  tenon_plugin(tenon_trt${major}_guest ${PROJECT_BINARY_DIR}/lib
               guest/creator.cpp guest/node.cpp guest/plugin.cpp guest/sizes.cpp)
  target_link_libraries(tenon_trt${major}_guest PRIVATE tensorrt${major}_headers tenon_guest
                                                        tenon_builder CUDA::cudart_static)
  tenon_exports(tenon_trt${major}_guest tenon_trt_guest)
endforeach()
