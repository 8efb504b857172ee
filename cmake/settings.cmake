# Compiler flags and the layout of the build folder, which mirrors the bundle's.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# The compiler's own code gains little from more than -O1, which halves the build time.
# Folders and files with inner loops ask for more.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-fno-semantic-interposition>")

if(TENON_SANITIZE)
  include(cmake/sanitizers.cmake)
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Only plugins need nvcc: NVRTC compiles Tenon's own kernels.
if(TENON_CUDA)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  set(CMAKE_CUDA_ARCHITECTURES "80;90-real" CACHE STRING "")
  include(CheckLanguage)
  # The check remembers a failure, and a toolkit may have been installed since.
  if(NOT CMAKE_CUDA_COMPILER)
    unset(CMAKE_CUDA_COMPILER CACHE)
  endif()
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER}) # The check may have cleared it.
    enable_language(CUDA)
    set(CMAKE_CUDA_STANDARD 17)
  endif()
endif()

# Packages found later ask for this flag. Without it here, a second configure would change the
# compile commands and rebuild everything.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
# Targets can share a precompiled header only if all of them have it.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-pthread>")
find_package(fmt REQUIRED)
# Protobuf's package looks for zlib's headers, which nothing here needs.
set(ZLIB_FIND_QUIETLY ON)

# A linker with a sysroot of its own, as conda's has, does not follow a library's RPATH.
foreach(prefix ${CMAKE_PREFIX_PATH})
  add_link_options(LINKER:-rpath-link,${prefix}/lib)
endforeach()
