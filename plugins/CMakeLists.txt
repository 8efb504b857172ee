# A plugin needs Tenon's public headers, and links against nothing of Tenon's. Where there is no
# nvcc, a .cu file is compiled as C++, which leaves its CPU kernels.
function(tenon_plugin target folder)
  add_library(${target} MODULE ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda>)
  list(FILTER ARGN INCLUDE REGEX "\\.cu$")
  if(ARGN AND NOT CMAKE_CUDA_COMPILER)
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  endif()
endfunction()

# Lets ONNX Runtime load the plugins too. `lib` is a relative path, so that build/ can be moved.
function(tenon_for_onnx_runtime lib)
  foreach(name ${ARGN})
    target_compile_definitions(${name} PRIVATE TENON_ORT_GUEST="libtenon_ort_guest.so")
    set_target_properties(${name} PROPERTIES BUILD_RPATH "$ORIGIN/${lib}")
    target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
  endforeach()
endfunction()

foreach(name hardswish swish)
  tenon_plugin(${name} ${PROJECT_BINARY_DIR}/plugins ${name}.cpp)
endforeach()
tenon_plugin(hardswish_kernel ${PROJECT_BINARY_DIR}/plugins hardswish_kernel.cu)
tenon_plugin(sparse_conv ${PROJECT_BINARY_DIR}/plugins sparse_conv/sparse_conv.cu)
tenon_for_onnx_runtime(../lib hardswish swish hardswish_kernel sparse_conv)
# A program that loads them may have a libstdc++ older than this compiler's, as Python often has.
# Their own copy hides operator new from sanitizers.
if(NOT TENON_SANITIZE)
  foreach(name hardswish swish hardswish_kernel sparse_conv)
    target_link_options(${name} PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
    target_sources(${name} PRIVATE unloading.cpp)
  endforeach()
endif()
add_subdirectory(stock)
