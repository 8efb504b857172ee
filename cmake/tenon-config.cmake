# What find_package(tenon) gives, wherever the installation is moved:
#
#   tenon::plugin        the headers that a plugin needs; it links against nothing of Tenon's
#   tenon::onnx_runtime  the same, for a plugin that ONNX Runtime is to load too
#   tenon::tensorrt10    the same, for a plugin that is to be a library for TensorRT 10 instead
#   tenon::tensorrt11    or for 11; each is there if Tenon was built with those headers
#   tenon::runtime       the library that loads and runs engines; it needs neither ONNX nor protobuf
#   tenon::builder       the one that builds engines and edits models too
#   tenon::command       the `tenon` program, for tests

if(TARGET tenon::plugin)
  return()
endif()
get_filename_component(_tenon_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(tenon::plugin INTERFACE IMPORTED)
set_target_properties(tenon::plugin PROPERTIES INTERFACE_INCLUDE_DIRECTORIES
                                               "${_tenon_prefix}/include")
# A project in C alone cannot be asked for a C++ standard.
if(CMAKE_CXX_COMPILER_LOADED)
  target_compile_features(tenon::plugin INTERFACE cxx_std_17)
endif()

add_library(tenon::onnx_runtime INTERFACE IMPORTED)
target_link_libraries(tenon::onnx_runtime INTERFACE tenon::plugin ${CMAKE_DL_LIBS})
target_compile_definitions(tenon::onnx_runtime INTERFACE
                           TENON_ORT_GUEST="${_tenon_prefix}/lib/libtenon_ort_guest.so")

foreach(_tenon_part 10 11)
  if(EXISTS "${_tenon_prefix}/lib/libtenon_trt${_tenon_part}_guest.so")
    add_library(tenon::tensorrt${_tenon_part} INTERFACE IMPORTED)
    target_link_libraries(tenon::tensorrt${_tenon_part} INTERFACE tenon::plugin ${CMAKE_DL_LIBS})
    target_compile_definitions(tenon::tensorrt${_tenon_part} INTERFACE
      TENON_TRT_GUEST="${_tenon_prefix}/lib/libtenon_trt${_tenon_part}_guest.so")
  endif()
endforeach()

foreach(_tenon_part runtime builder)
  add_library(tenon::${_tenon_part} SHARED IMPORTED)
  set_target_properties(tenon::${_tenon_part} PROPERTIES IMPORTED_LOCATION
                        "${_tenon_prefix}/lib/libtenon_${_tenon_part}.so")
endforeach()
target_link_libraries(tenon::runtime INTERFACE tenon::plugin)
# Its own libraries are found by its RPATH, which not every linker follows.
target_link_options(tenon::runtime INTERFACE LINKER:--allow-shlib-undefined)
include("${CMAKE_CURRENT_LIST_DIR}/tenon-environment.cmake" OPTIONAL)
target_link_libraries(tenon::builder INTERFACE tenon::runtime)

add_executable(tenon::command IMPORTED)
set_target_properties(tenon::command PROPERTIES IMPORTED_LOCATION "${_tenon_prefix}/bin/tenon")
unset(_tenon_prefix)
unset(_tenon_part)
