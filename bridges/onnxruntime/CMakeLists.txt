# Hosts ONNX Runtime's custom-op libraries. It needs that project's headers, and none of its code.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  message(STATUS "ONNX Runtime's headers were not found, so its custom operators will not load")
  return()
endif()

# The name of every function of OrtApi, so that one that is not provided can say which it is.
file(READ ${ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_c_api.h header)
string(FIND "${header}" "\nstruct OrtApi {" start)
string(SUBSTRING "${header}" ${start} -1 header)
string(FIND "${header}" "\n};" length)
string(SUBSTRING "${header}" 0 ${length} header)
string(REPLACE "ORT_CLASS_RELEASE(" "ORT_API2_STATUS(Release" header "${header}")
set(opening "ORT_API2_STATUS\\(|ORT_API_T\\([^,]*, |[A-Za-z][^\n(]*\\(ORT_API_CALL ?\\* ?")
string(REGEX MATCHALL "\n  (${opening})[ \n]*[A-Za-z0-9_]+" names "${header}")
list(TRANSFORM names REPLACE "^.*[^A-Za-z0-9_]([A-Za-z0-9_]+)$" "FUNCTION(\\1)\n")
list(JOIN names "" names)
file(CONFIGURE OUTPUT ort_functions.inc CONTENT "@names@" @ONLY)

tenon_plugin(tenon_ort_bridge ${PROJECT_BINARY_DIR}/lib
             api.cpp cuda_resources.cpp nodes.cpp operators.cpp tensors.cpp)
target_include_directories(tenon_ort_bridge SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR}
                                                           ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tenon_ort_bridge PRIVATE ${CMAKE_DL_LIBS})
tenon_exports(tenon_ort_bridge tenon_bridge OrtGetApiBase)

# The other way: runs Tenon's plugins inside ONNX Runtime.
tenon_plugin(tenon_ort_guest ${PROJECT_BINARY_DIR}/lib guest/attributes.cpp guest/operators.cpp)
target_include_directories(tenon_ort_guest SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_compile_definitions(tenon_ort_guest PRIVATE ORT_API_MANUAL_INIT)
target_link_libraries(tenon_ort_guest PRIVATE tenon_guest tenon_builder ${CMAKE_DL_LIBS})
# Ort::InitApi sets an inline variable, which must not be shared with other libraries.
tenon_exports(tenon_ort_guest tenon_ort_guest)
