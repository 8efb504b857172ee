# libtenon_cuda.so, which the runtime library loads only when a GPU is wanted.

if(NOT TENON_CUDA)
  return()
endif()

# The backend needs only headers and libraries: NVRTC compiles the device code.
find_package(CUDAToolkit 12.8 QUIET)
if(CUDAToolkit_FOUND)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS}
            PATHS /usr/include /usr/include/x86_64-linux-gnu)
  find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR} PATHS /usr/lib/x86_64-linux-gnu)
endif()
if(NOT (TARGET CUDA::nvrtc AND TARGET CUDA::cublasLt AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY))
  message(NOTICE "Building for the CPU only. For GPUs, run `./dev cuda`; or install the CUDA "
                 "toolkit (12.8 or newer) and cuDNN 9, put nvcc on PATH, and build again.")
  return()
endif()
if(NOT CMAKE_CUDA_COMPILER)
  message(NOTICE "No nvcc works with this compiler, so the stock operators and the example plugins "
                 "get no CUDA kernels. Run `./dev cuda`, or put a working nvcc on PATH.")
endif()

file(GLOB device_files CONFIGURE_DEPENDS device/*.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_files})
set(embedded "")
foreach(path ${device_files})
  get_filename_component(name ${path} NAME)
  file(READ ${path} code)
  string(APPEND embedded "{\"${name}\", R\"tenon(${code})tenon\"},\n")
endforeach()
file(CONFIGURE OUTPUT device_files.inc CONTENT "@embedded@" @ONLY)

find_library(XXHASH_LIBRARY xxhash REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tenon_cuda MODULE ${sources})
target_include_directories(tenon_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(tenon_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
target_link_libraries(tenon_cuda PRIVATE tenon_runtime CUDA::cudart CUDA::nvrtc CUDA::cublasLt
                                         ${CUDNN_LIBRARY} ${XXHASH_LIBRARY} ${CMAKE_DL_LIBS})
target_link_options(tenon_cuda PRIVATE LINKER:--no-undefined LINKER:--allow-shlib-undefined)
