# libzip's own CMake package insists on the headers of every compressor that it was built with.
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

tenon_module(io LINKS ${ZIP_LIBRARY})
target_include_directories(tenon_io SYSTEM PRIVATE ${ZIP_INCLUDE_DIR})

# Without the importer, the rest of the builder library must still link.
if(NOT TARGET tenon_onnx)
  set_property(DIRECTORY ${PROJECT_SOURCE_DIR} APPEND PROPERTY LINK_OPTIONS LINKER:--allow-shlib-undefined)
endif()
