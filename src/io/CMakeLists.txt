# libzip's own CMake package insists on the headers of every compressor that it was built with.
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

tenon_module(io LINKS ${ZIP_LIBRARY})
target_include_directories(tenon_io SYSTEM PRIVATE ${ZIP_INCLUDE_DIR})
